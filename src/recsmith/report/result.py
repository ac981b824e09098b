"""One model's row in a comparison."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from recsmith.arrays import Doubles, Indices
from recsmith.errors import SettingError
from recsmith.evaluation.evaluator import Evaluation
from recsmith.evaluation.statistics import Difference, paired_difference
from recsmith.models.base import Model
from recsmith.models.baselines import Popular
from recsmith.models.ensembles.base import Ensemble
from recsmith.models.neural import TrainedModel
from recsmith.models.registry import MODELS, as_model
from recsmith.tuning.scheduler import StopReason
from recsmith.tuning.search import Search
from recsmith.tuning.trial import OUT_OF_TIME, Trial

Status = Literal["tuned", "as given", "cut short", "given up", "failed", "left out", "external"]


@dataclass(frozen=True)
class ModelResult:
    """`validation` is the quality that it was chosen by. `tests` and `lists` have one a seed.

    A model that was cut short may be better than its numbers.
    """

    name: str
    status: Status = "tuned"
    reason: str = ""
    model: Model | None = None
    validation: float | None = None
    trials: tuple[Trial, ...] = field(default=(), repr=False)
    seconds: float = 0.0  # of tuning
    tests: tuple[Evaluation, ...] = field(default=(), repr=False)
    latency: float | None = None  # seconds to rank for one user
    lists: tuple[Indices, ...] = field(default=(), repr=False)  # a row for each case
    importances: dict[str, float] = field(default_factory=dict, repr=False)
    savable: bool = False  # as its test has shown
    source: str | list[str] | None = None  # the file of lists made elsewhere, or one a fold
    ceiling: float | None = None  # it is placed below the models of this validation quality
    candidate_recall: float | None = None  # the share of test items that a second stage was shown
    features: dict[str, float] = field(default_factory=dict, repr=False)  # their shares in scores
    seconds_needed: float | None = None  # the budget at which it would finish
    entered: type[Model] | None = field(default=None, repr=False)  # known before any trial

    @staticmethod
    def of(search: Search, stopped: StopReason) -> "ModelResult":
        name, trials, best = search.name, tuple(search.trials), search.best
        status: Status = "tuned" if search.space.tuned else "as given"
        reason = ""
        if not trials:
            status, reason = "cut short", OUT_OF_TIME
        elif best is None:
            status, reason = "cut short" if trials[-1].cut_short else "failed", trials[-1].error
        elif stopped == "cut short" or best.cut_short:
            status = "cut short"
            reason = _unfinished(best) if best.cut_short else "The budget ended its search."
        elif stopped == "given up":
            status, reason = "given up", f"Far behind after {len(trials)} trials."
        model, quality = (best.model, best.quality) if best else (None, None)
        return ModelResult(
            name,
            status,
            reason,
            model,
            quality,
            trials,
            search.seconds,
            importances=search.importances(),
            entered=type(search.space.start),
        )

    @staticmethod
    def from_dict(row: dict[str, Any]) -> "ModelResult":
        """As it was before its test."""
        named = {"name": row.get("model") or row["name"], "settings": row["settings"]}
        if row["settings"] is None and row["metrics"]:
            return ModelResult(
                row["name"], "left out", "It was not saved.", None, row["validation"]
            )
        try:
            model = None if row["settings"] is None else as_model(named)
        except SettingError:
            reason = "Its model is not registered here."
            return ModelResult(row["name"], "left out", reason, None, row["validation"])
        trials = (
            tuple(Trial.from_dict(type(model), each) for each in row["search"]) if model else ()
        )
        head = row["name"], row["status"], row["reason"], model, row["validation"]
        kept = {
            name: row[name] for name in ("importances", "ceiling", "seconds_needed") if name in row
        }
        return ModelResult(*head, trials, row["tune_seconds"], **kept)

    @property
    def standing(self) -> tuple[float, bool]:
        """Its place in a comparison, where the highest wins."""
        quality = -1 if self.validation is None else self.validation
        return (quality, True) if self.ceiling is None else (min(quality, self.ceiling), False)

    @property
    def kind(self) -> type[Model] | None:
        """The class of its model, also where that has no result."""
        model = self.model or (self.trials[0].model if self.trials else None)
        return type(model) if model else self.entered or MODELS.get(self.name)

    @property
    def is_simple(self) -> bool:
        return self.kind is not None and self.kind.simple

    @property
    def is_popularity(self) -> bool:
        return isinstance(self.model, Popular)

    @property
    def is_network(self) -> bool:
        return self.kind is not None and issubclass(self.kind, TrainedModel) and not self.is_simple

    @property
    def members(self) -> tuple[Model, ...]:
        return self.model.members if isinstance(self.model, Ensemble) else ()

    @property
    def mark(self) -> str:
        """What follows its name in a table, and stands before its remark."""
        return "*" * (self.status == "cut short") + "†" * (self.ceiling is not None)

    @property
    def best_trial(self) -> Trial | None:
        return next((trial for trial in self.trials if trial.model == self.model), None)

    @property
    def metrics(self) -> dict[str, float]:
        """On the test set, as the mean over seeds."""
        names = self.tests[0].metrics if self.tests else ()
        return {name: float(np.mean([test.metrics[name] for test in self.tests])) for name in names}

    @property
    def fit_seconds(self) -> float | None:
        return self.tests[0].fit_seconds if self.tests and self.model else None

    def per_user(self, metric: str) -> Doubles:
        """A row for every seed, and a column for every case."""
        return np.array([test.per_user[metric] for test in self.tests])

    def lead_over(self, other: "ModelResult", metric: str, comparisons: int) -> Difference:
        users = self.tests[0].per_user.index.factorize()[0]
        return paired_difference(self.per_user(metric), other.per_user(metric), comparisons, users)

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "model": self.model.name if self.model and self.model.savable else None,
            "status": self.status,
            "reason": self.reason,
            "metrics": self.metrics,
            "cold_metrics": self.tests[0].cold_metrics if self.tests else {},
            "validation": self.validation,
            "settings": self.model.settings if self.model and self.model.savable else None,
            "ceiling": self.ceiling,
            "seconds_needed": self.seconds_needed,
            "trials": len(self.trials),
            "seeds": len(self.tests),
            "tune_seconds": self.seconds,
            "fit_seconds": self.fit_seconds,
            "latency_seconds": self.latency,
            "importances": self.importances,
            "candidate_recall": self.candidate_recall,
            "features": self.features,
            "source": self.source,
            "search": [trial.to_dict() for trial in self.trials],
        }


def _unfinished(trial: Trial) -> str:
    curve = list(trial.curve.values())
    if len(curve) > 1 and curve[-1] > max(curve[:-1]):
        return "Still improving when its time ran out."
    return "Its time ran out before its training had ended."
