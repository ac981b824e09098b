"""The numbers of a comparison, and what they say."""

import math
from contextlib import suppress
from dataclasses import KW_ONLY, asdict, dataclass
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from platform import python_version
from typing import Any, Literal

import pandas as pd
from rich.cells import cell_len, set_cell_size

from recsmith.data.fingerprint import fingerprint
from recsmith.data.split import Split
from recsmith.evaluation.evaluator import Evaluator
from recsmith.evaluation.folds import Folds
from recsmith.evaluation.metrics import written
from recsmith.evaluation.statistics import Difference
from recsmith.report import other_lists, sentences
from recsmith.report.evidence import Doubt, doubts
from recsmith.report.other_lists import HitRate
from recsmith.report.result import ModelResult
from recsmith.runtime.terminal import aligned, duration, printable
from recsmith.scoring.rules import NO_RULES, Rules

LIBRARIES = ("recsmith", "numpy", "scipy", "numba", "pandas", "pyarrow", "optuna", "torch")
# A run is on time within this share of its budget, and has stopped early with that share left.
TOLERANCE, EARLY_SHARE = 0.05, 0.2
TERMINAL_WIDTH, NAME_WIDTH = 100, 24


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """`results` are in the order of validation, so the first is the winner.

    `recent` is the test of recent popularity, which is every model's fallback. `seconds` have
    passed, and `seconds_to_come` are expected for the last fit and the files.
    """

    results: list[ModelResult]
    folds: Folds
    recent: ModelResult
    ks: tuple[int, ...]
    seed: int
    seconds: float
    _: KW_ONLY
    budget: float = math.inf
    seconds_to_come: float = 0.0
    max_trials: int | None = None
    rules: Rules = NO_RULES
    unruled: ModelResult | None = None  # the shipped model's test without the rules
    fits_together: bool = True
    together: HitRate | None = None
    new_items: HitRate | None = None

    def __getitem__(self, name: str) -> ModelResult:
        return {result.name: result for result in self.results}[name]

    @property
    def evaluator(self) -> Evaluator:
        """That of the last fold."""
        return self.folds.latest

    @property
    def split(self) -> Split:
        return self.folds.split

    @property
    def repeats(self) -> bool:
        return self.evaluator.repeats

    @property
    def winner(self) -> str:
        return self.results[0].name

    @cached_property
    def shipped(self) -> ModelResult | None:
        """The winner, or if that cannot be saved, the best model that can."""
        return next((each for each in self.tested if each.savable), None)

    @cached_property
    def doubts(self) -> list[Doubt]:
        """Why the evidence is insufficient, and what would help."""
        return doubts(self)

    @property
    def evidence(self) -> Literal["sufficient", "insufficient"]:
        return "insufficient" if self.doubts else "sufficient"

    @property
    def test_users(self) -> int:
        """Distinct users, over all folds."""
        return self.tested[0].tests[0].users

    @cached_property
    def repeat_share(self) -> float:
        return self.folds.repeat_share()

    @property
    def tuned_on(self) -> float:
        """The share of the users on whom the choices were made."""
        sample = self.split.shared_validation
        return sample.user_share if sample else 1.0

    @property
    def stopped_early(self) -> bool:
        is_early = self.seconds + self.seconds_to_come < (1 - EARLY_SHARE) * self.budget < math.inf
        return is_early and all(each.status != "cut short" for each in self.results)

    @property
    def overrun(self) -> float:
        """The seconds by which the run will end late, if that is beyond the tolerance."""
        late = self.seconds + self.seconds_to_come - self.budget
        return late if late > TOLERANCE * self.budget else 0.0

    @property
    def astray(self) -> str:
        """What was wrong with the last fit, once that has been made."""
        return ""

    @property
    def headline(self) -> str:
        if self.doubts:
            return "The evidence is insufficient"
        if self.shipped is self.results[0]:
            return f"Ship {self.winner}"
        return f"{self.winner} wins" + (
            f", and {self.shipped.name} is shipped" if self.shipped else ""
        )

    @property
    def objective(self) -> str:
        return str(self.folds.objective)

    @cached_property
    def tested(self) -> list[ModelResult]:
        return [result for result in self.results if result.tests]

    @cached_property
    def baseline(self) -> ModelResult | None:
        """The simple model that did best on validation."""
        return next((result for result in self.tested if result.is_simple), None)

    @cached_property
    def network(self) -> ModelResult | None:
        """The tested network that did best on validation."""
        return next((result for result in self.tested if result.is_network), None)

    @cached_property
    def floors(self) -> list[ModelResult]:
        """What a winner has to beat: popularity as it was tuned, if it was, and the fallback."""
        return [*[result for result in self.tested if result.is_popularity][:1], self.recent]

    def lead(self, result: ModelResult, other: ModelResult) -> Difference:
        """On the test set, with an interval that allows for all being compared with `other`.

        Only the winner is held against popularity, unless that is the baseline too.
        """
        is_single = other is not self.baseline and any(other is each for each in self.floors)
        return result.lead_over(other, self.objective, 1 if is_single else len(self.tested) - 1)

    def difference(self, result: ModelResult, other: ModelResult | None) -> Difference | None:
        """The same, where there are two tested models to compare."""
        if other is None or result is other or not result.tests:
            return None
        return self.lead(result, other)

    def outcome(self, result: ModelResult) -> str:
        """Against the baseline. A model that was cut short is not declared worse."""
        if (margin := self.difference(result, self.baseline)) is None:
            return ""
        return (
            "behind so far"
            if (margin.outcome, result.status) == ("worse", "cut short")
            else margin.outcome
        )

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model: its test metrics, its cost and how it was tuned."""
        rows = [result.to_dict() for result in self.results]
        flat = [{"name": row.pop("name"), **row.pop("metrics"), **row} for row in rows]
        nested = ["model", "cold_metrics", "importances", "features", "source", "search"]
        return pd.DataFrame(flat).drop(columns=nested).set_index("name")

    def sentences(self) -> list[str]:
        """Whether the evidence is enough, what won and by how much, and if a network is worth it.

        Returns:
            The verdict, a sentence at a time.

        Example:
            >>> print(*verdict.sentences(), sep="\n")
        """
        first, rest = self.cautions(), sentences.conclusions(self)
        return [*first, *rest] if self.doubts else [rest[0], *first, *rest[1:]]

    def cautions(self) -> list[str]:
        """The sentences that have to be read before any figure."""
        return [*sentences.cautions(self), *filter(None, [self.astray])]

    def remarks(self) -> list[str]:
        """Why models are marked, with those of the same reason together."""
        names: dict[tuple[str, str], list[str]] = {}
        for result in self.results:
            if result.reason:
                label = result.status.capitalize() if result.ceiling is None else "No gain"
                if result.validation is not None:  # it has a row, which bears the mark
                    label = f"{result.mark} {label}".strip()
                names.setdefault((label, result.reason), []).append(result.name)
        return [f"{label}: {', '.join(them)}. {why}" for (label, why), them in names.items()]

    def to_dict(self) -> dict[str, Any]:
        def row(result: ModelResult) -> dict[str, Any]:
            margin = self.difference(result, self.baseline)
            return {
                **result.to_dict(),
                "margin": margin and {**asdict(margin), "outcome": self.outcome(result)},
            }

        split, values = self.split, self.folds.objective.values
        logs = {"log": split.train, "test": split.test, "candidates": split.candidates}
        facts = "source", "options", "min_rating", "columns"
        read = {
            name: {key: getattr(log.report, key) for key in facts}
            for name, log in logs.items()
            if log is not None and (name == "log" or split.whole is None)
        }
        return {
            "recsmith": version("recsmith"),
            "winner": self.winner,
            "shipped": self.shipped and self.shipped.name,
            "verdict": self.sentences(),
            "evidence": self.evidence,
            "doubts": [each._asdict() for each in self.doubts],
            **({"astray": self.astray} if self.astray else {}),
            "objective": self.objective,
            "value_col": values and values.column,
            "baseline": self.baseline and self.baseline.name,
            "network": self.network and self.network.name,
            "data": {**self.fingerprints, "read": read},
            "split": {
                "test": self.folds.protocol,
                "reason": split.reason,
                "validation": split.validation.protocol,
                "recipe": split.recipe,
            },
            "folds": self.folds.count,
            "test_users": self.test_users,
            "test_cases": self.tested[0].tests[0].cases,
            "tuned_on": self.tuned_on,
            "sampled_from": self.folds.all_cases if self.folds.is_sampled else None,
            "repeat_share": self.repeat_share,
            **other_lists.to_dict(self),
            "k": self.ks,
            "repeats": self.repeats,
            "seed": self.seed,
            "seconds": self.seconds,
            "budget": self.budget if self.budget < math.inf else None,
            "stopped_early": self.stopped_early,
            "overrun_seconds": self.overrun,
            "versions": versions(),
            "models": [row(result) for result in self.results],
        }

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return {"train": fingerprint(self.split.train), "test": fingerprint(self.split.test)}

    @property
    def second_metric(self) -> str:
        """What a table shows beside the objective."""
        objective = self.folds.objective
        return f"{'recall' if objective.metric == 'ndcg' else 'ndcg'}@{objective.k}"

    def rows(self) -> list[list[str]]:
        """The table as text, with its header. The columns that matter least come last."""
        shown, against = [self.objective, self.second_metric], self.baseline
        coverage = f"coverage@{self.folds.objective.k}"
        margin_title = f"against {_cut(against.name)}" if against else ""
        header = ["model", "validation", *shown, margin_title, "trials", "fit", "latency"]
        rows = [[*header, coverage, "tuning", "settings"]]
        for result in self.results:
            margin, metrics = self.difference(result, against), result.metrics
            if result.validation is not None or result.tests:
                quality = [result.validation, *map(metrics.get, shown)]
                rows.append([
                    _cut(result.name) + result.mark,
                    *("" if value is None else written(value) for value in quality),
                    f"{written(margin.mean, '+')} {self.outcome(result)}" if margin else "",
                    str(len(result.trials) or ""),
                    *map(duration, (result.fit_seconds, result.latency)),
                    written(metrics[coverage]) if metrics else "",
                    duration(result.seconds or None),
                    result.model.describe_settings() if result.model else "",
                ])  # fmt: skip
        return rows

    def text(self) -> str:
        """For a terminal, with as many columns of the table as fit."""
        rows = [row[:-1] for row in self.rows()]
        while max(map(cell_len, aligned(rows).splitlines())) > TERMINAL_WIDTH:
            rows = [row[:-1] for row in rows]
        notes, winner = self.remarks(), self.results[0]
        if winner.model and (settings := winner.model.describe_settings()):
            notes.append(f"Settings of {winner.name}: {settings}")
        blocks = self.cautions(), aligned(rows).splitlines(), notes, sentences.conclusions(self)
        return "\n\n".join("\n".join(map(printable, lines)) for lines in blocks if lines)


def _cut(name: str) -> str:
    return name if cell_len(name) <= NAME_WIDTH else set_cell_size(name, NAME_WIDTH - 1) + "…"


def versions() -> dict[str, str]:
    found = {"python": python_version()}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found
