"""The search for one model's settings, a trial at a time. It sees validation data only."""

from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np
import optuna

from recsmith.errors import RecsmithError, TooLargeError, TrainingError
from recsmith.evaluation.judge import Judge
from recsmith.evaluation.race import Race
from recsmith.experiment.space import Space
from recsmith.models.base import Fitted, Model, Shared, Training
from recsmith.runtime.clock import OutOfTimeError, check_time, now
from recsmith.runtime.options import Run
from recsmith.scoring.ranker import Ranker

RANDOM_TRIALS, EXPLORING_TRIALS = 5, 9
# A fit this near to the best gets its own search of the settings that need no new fit.
NEAR_BEST = 0.97
LEAST_GAIN = 1.002
MOST_VALIDATION_USERS = 20_000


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
    cut_short: bool = False


class Search:
    def __init__(
        self, space: Space, judge: Judge, k: int, run: Run, shared: Shared, by_ratings: bool = False
    ) -> None:
        self.space, self.judge, self.k, self.by_ratings = space, judge, k, by_ratings
        self.training = Training(judge.split.train, run, judge.repeats, shared, judge, k)
        self.trials: list[Trial] = []
        self.best: Trial | None = None
        self.best_ranker: Ranker | None = None
        self.failure: RecsmithError | None = None
        self.given_up = self.cut_short = False  # by the schedule
        self._tried: dict[tuple[Any, ...], float | None] = {}
        self._race = Race(judge, k)
        self._study = _new_study(run.seed)
        self._study.enqueue_trial(space.parameters(space.start))
        self._random = np.random.default_rng(run.seed)

    @property
    def seconds(self) -> float:
        return sum(trial.seconds for trial in self.trials)

    @property
    def quality(self) -> float:
        return -1.0 if self.best is None or self.best.quality is None else self.best.quality

    @property
    def exhausted(self) -> bool:
        return len(self._tried) >= self.space.size

    def trials_since_gain(self) -> int:
        """Since the quality last rose by more than noise."""
        near = (
            at
            for at, trial in enumerate(self.trials)
            if (trial.quality or 0) * LEAST_GAIN >= self.quality
        )
        return len(self.trials) - 1 - next(near, 0)

    def may_recover(self) -> bool:
        """Whether other settings are worth a try, where none has worked yet."""
        return len(self.trials) < RANDOM_TRIALS

    def step(self) -> Trial:
        """Run one more trial. One that fails or runs out of time is recorded as such."""
        asked, values = self._ask()
        model = replace(self.space.start, **values)
        if self.best is not None:
            model = replace(
                model, **{name: getattr(self.best.model, name) for name in self.space.after_fit}
            )
        started = now()
        try:
            trial = self._try(model, started)
        except OutOfTimeError:
            trial = Trial(model, None, now() - started, error="Out of time.", cut_short=True)
        except (TrainingError, TooLargeError) as error:
            self.failure = error.with_traceback(None)
            trial = Trial(model, None, now() - started, error=str(error))
        self._tried[tuple(values.values())] = trial.quality
        self._study.tell(asked, trial.quality or 0.0)
        self.trials.append(trial)
        return trial

    def _ask(self) -> tuple[optuna.Trial, dict[str, Any]]:
        """Settings that have not been tried. Where the sampler repeats itself, chance decides."""
        # In a few dozen trials TPE seldom refines, so every other one is a small step.
        if self.best is not None and len(self.trials) >= EXPLORING_TRIALS and len(self.trials) % 2:
            self._study.enqueue_trial(self.space.near(self.best.model, self._random))
        sampler = self._study.sampler
        for attempt in count():
            asked = self._study.ask()
            values = self.space.suggest(asked)
            if tuple(values.values()) not in self._tried or attempt > 1000:
                break
            self._study.tell(asked, state=optuna.trial.TrialState.FAIL)
            if attempt == 1:
                self._study.sampler = optuna.samplers.RandomSampler(asked.number)
        self._study.sampler = sampler
        return asked, values

    def _try(self, model: Model, started: float) -> Trial:
        check_time()
        rival = self.best.curve if self.best else {}
        _, fitted = model.fit_to(replace(self.training, rival=rival))
        fit_seconds = now() - started
        quality = self._quality(model, fitted)
        rank_seconds = now() - started - fit_seconds
        if fitted.curve:  # a second fit stops at the best epoch, and checks none
            fit_seconds *= fitted.found["epochs"] / max(fitted.curve)
        if quality >= NEAR_BEST * self.quality:
            model, quality = self._polish(model, fitted, quality)
        seconds = now() - started
        trial = Trial(
            model.as_fitted(fitted),
            quality,
            seconds,
            fit_seconds,
            rank_seconds,
            "",
            fitted.curve,
            fitted.cut_short,
        )
        if quality > self.quality:
            self.best, self.best_ranker = trial, model.ranker(fitted.scorer, self.training.data)
        return trial

    def _polish(self, model: Model, fitted: Fitted, quality: float) -> tuple[Model, float]:
        """Climb along each setting that needs no new fit, until no neighbouring value is better."""
        seen = {model}
        try:
            while better := self._better_neighbour(model, fitted, quality, seen):
                model, quality = better
        except OutOfTimeError:
            pass  # what was reached stands
        return model, quality

    def _better_neighbour(
        self, model: Model, fitted: Fitted, quality: float, seen: set[Model]
    ) -> tuple[Model, float] | None:
        for name, choice in self.space.after_fit.items():
            at = choice.values.index(getattr(model, name))
            for value in (*choice.values[at + 1 : at + 3], *choice.values[max(at - 1, 0) : at]):
                if (other := replace(model, **{name: value})) not in seen:
                    seen.add(other)
                    if (reached := self._quality(other, fitted)) > quality:
                        return other, reached
        return None

    def _quality(self, model: Model, fitted: Fitted) -> float:
        ranker = model.ranker(fitted.scorer, self.training.data)
        if self.by_ratings:
            return self.judge.quality(ranker, model.weightings, self.k, by_ratings=True)
        return self._race.quality(ranker, model.weightings)


def _new_study(seed: int) -> optuna.Study:
    sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=RANDOM_TRIALS)
    usual = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # it announces every study
    try:
        return optuna.create_study(direction="maximize", sampler=sampler)
    finally:
        optuna.logging.set_verbosity(usual)
