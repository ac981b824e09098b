"""Trying one choice of settings on validation data."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from recsmith.errors import RecsmithError, SettingError, TooLargeError, as_failure
from recsmith.evaluation.evaluator import Evaluator
from recsmith.models.base import FitCache, FitContext, Fitted, Model
from recsmith.models.settings import Choice
from recsmith.runtime.clock import PAUSES, OutOfTimeError, now
from recsmith.runtime.executor import SERIAL, Executor
from recsmith.runtime.options import Run
from recsmith.scoring.ranker import Ranker
from recsmith.tuning.pruner import Pruner

# A fit this near to the best gets its own search of the settings that need no new fit.
NEAR_BEST = 0.97


@dataclass(frozen=True)
class Trial:
    """`quality` is the validation NDCG, or None with the reason in `error`."""

    model: Model
    quality: float | None
    seconds: float
    refit_seconds: float = 0.0  # what fitting `model` again would take
    rank_seconds: float = 0.0
    error: str = ""
    curve: dict[int, float] = field(default_factory=dict)
    losses: dict[int, float] = field(default_factory=dict)
    cut_short: bool = False

    def to_dict(self) -> dict[str, Any]:
        values = {name: value for name, value in vars(self).items() if name != "model"}
        return {"settings": self.model.settings, **values}

    @staticmethod
    def from_dict(kind: type[Model], values: dict[str, Any]) -> "Trial":
        values = dict(values)
        for name in ("curve", "losses"):  # JSON has made text of the epochs
            values[name] = {int(epoch): value for epoch, value in values[name].items()}
        return Trial(kind(**values.pop("settings")), **values)


class Attempt(NamedTuple):
    """`after_fit` has the settings to climb without fitting again, and `best` the trial to beat."""

    name: str  # of the search
    model: Model
    after_fit: dict[str, Choice]
    best: Trial | None
    seconds: float


class Outcome(NamedTuple):
    """There is a `ranker` only if the trial beat the best."""

    trial: Trial
    ranker: Ranker | None = None
    failure: RecsmithError | None = None


class TrialRunner:
    """Runs attempts one after another, and lets them share what they can.

    `shape` is that of all the data, on which the best settings will be fitted in the end.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        k: int,
        run: Run,
        shape: tuple[int, int],
        by_ratings: bool = False,
    ) -> None:
        self.evaluator, self.k, self.shape, self.by_ratings = evaluator, k, shape, by_ratings
        run = _for_ray(run) if run.engine == "ray" else run
        self.context = FitContext(
            evaluator.split.train, run, evaluator.repeats, SERIAL, FitCache(), evaluator, k
        )
        self._pruners: dict[str, Pruner] = {}

    def run(self, attempt: Attempt, executor: Executor) -> Outcome:
        """One that fails or runs out of time is recorded as such."""
        model, started = attempt.model, now()
        try:
            with PAUSES.stopped():  # importing PyTorch is no cost of any one trial
                model.require_extras()
            return self._try(attempt, executor.within(attempt.seconds), started)
        except OutOfTimeError:
            return Outcome(
                Trial(model, None, now() - started, error="Out of time.", cut_short=True)
            )
        except Exception as error:  # the other trials are worth more than a traceback
            if isinstance(failure := as_failure(error), TooLargeError):
                self.context = replace(self.context, cache=FitCache())  # make room for the next
            return Outcome(Trial(model, None, now() - started, error=str(failure)), failure=failure)

    def refit(self, model: Model, executor: Executor) -> Ranker:
        fitted = model.fit_to(replace(self.context, executor=executor))
        return model.ranker(fitted.scorer, self.context.data)

    def _try(self, attempt: Attempt, executor: Executor, started: float) -> Outcome:
        executor.check_time()
        model, best = attempt.model.resolved(self.shape, self.context.run), attempt.best
        rival = best.curve if best else {}
        fitted = model.fit_to(replace(self.context, executor=executor, rival=rival))
        fit_seconds = now() - started
        quality, to_beat = (
            self._quality(attempt.name, model, fitted, executor),
            -1 if best is None else best.quality or 0,
        )
        rank_seconds = now() - started - fit_seconds
        if fitted.curve:  # a second fit stops at the best epoch, and checks none
            fit_seconds *= fitted.found["epochs"] / max(fitted.curve)
        if quality >= NEAR_BEST * to_beat:
            model, quality = self._polish(model, fitted, quality, attempt, executor)
        trial = Trial(
            model.as_fitted(fitted),
            quality,
            now() - started,
            fit_seconds,
            rank_seconds,
            curve=fitted.curve,
            losses=fitted.losses,
            cut_short=fitted.cut_short,
        )
        return Outcome(
            trial, model.ranker(fitted.scorer, self.context.data) if quality > to_beat else None
        )

    def _polish(
        self, model: Model, fitted: Fitted, quality: float, attempt: Attempt, executor: Executor
    ) -> tuple[Model, float]:
        """Climb along each setting that needs no new fit, until no neighbouring value is better."""
        seen = {model}

        def better_neighbour() -> tuple[Model, float] | None:
            for name, choice in attempt.after_fit.items():
                at = choice.values.index(getattr(model, name))
                for value in (*choice.values[at + 1 : at + 3], *choice.values[max(at - 1, 0) : at]):
                    if (other := replace(model, **{name: value})) not in seen:
                        seen.add(other)
                        if (
                            reached := self._quality(attempt.name, other, fitted, executor)
                        ) > quality:
                            return other, reached
            return None

        try:
            while better := better_neighbour():
                model, quality = better
        except OutOfTimeError:
            pass  # what was reached stands
        return model, quality

    def _quality(self, name: str, model: Model, fitted: Fitted, executor: Executor) -> float:
        ranker = model.ranker(fitted.scorer, self.context.data)
        if self.by_ratings:
            return self.evaluator.rating_quality(ranker)
        pruner = self._pruners.setdefault(name, Pruner(self.evaluator, self.k))
        return pruner.quality(ranker, executor)


def _for_ray(run: Run) -> Run:
    """A folder is not on every node. Ray shows all GPUs to a task that has reserved none."""
    if not run.trial_gpus and run.device.startswith("cuda"):
        raise SettingError("Trials on Ray use only the GPUs that they reserve; add --trial-gpus.")
    return replace(
        run,
        checkpoints=None,
        threads=run.trial_cpus,
        device=run.device if run.trial_gpus else "cpu",
    )
