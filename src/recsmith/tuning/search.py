"""The search for one model's settings: what to try next, and what has been best."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
import optuna

from recsmith.errors import RecsmithError
from recsmith.models.base import Model
from recsmith.runtime.executor import Executor
from recsmith.scoring.ranker import Ranker
from recsmith.tuning.space import Space
from recsmith.tuning.trial import Outcome, Trial, TrialRunner

RANDOM_TRIALS, EXPLORING_TRIALS = 5, 9
MIN_GAIN = 1.002
MAX_VALIDATION_USERS = 20_000
MIN_TRIALS_FOR_IMPORTANCE = 8


class Asked(NamedTuple):
    model: Model
    values: dict[str, Any]  # the searched settings
    ticket: optuna.Trial


class Search:
    """Several trials may be asked for before any is told."""

    def __init__(self, space: Space, seed: int) -> None:
        self.space = space
        self.trials: list[Trial] = []
        self.best: Trial | None = None
        self.failure: RecsmithError | None = None
        self.given_up = self.cut_short = False  # by the schedule
        self.started = 0
        self._ranker: Ranker | None = None
        self._tried: set[tuple[Any, ...]] = set()
        self._study = _new_study(seed)
        self._recalled: list[dict[str, Any]] = []
        self._first: Iterator[dict[str, Any]] = (
            each for each in space.first_parameters() if each not in self._recalled
        )
        self._random = np.random.default_rng(seed)

    @property
    def name(self) -> str:
        return self.space.name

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
            if (trial.quality or 0) * MIN_GAIN >= self.quality
        )
        return len(self.trials) - 1 - next(near, 0)

    def may_recover(self) -> bool:
        """Whether other settings are worth a try, where none has worked yet."""
        return self.started < RANDOM_TRIALS

    def ask(self) -> Asked:
        """Settings that have not been tried. Where the sampler repeats itself, chance decides."""
        if (planned := next(self._first, None)) is not None:
            self._study.enqueue_trial(planned)
        elif self.best is not None and self.started >= EXPLORING_TRIALS and self.started % 2:
            # In a few dozen trials TPE seldom refines, so every other one is a small step.
            self._study.enqueue_trial(self.space.near(self.best.model, self._random))
        sampler = self._study.sampler
        for attempt in count():
            ticket = self._study.ask()
            values = self.space.suggest(ticket)
            if tuple(values.values()) not in self._tried or attempt > 1000:
                break
            self._study.tell(ticket, state=optuna.trial.TrialState.FAIL)
            if attempt == 1:
                self._study.sampler = optuna.samplers.RandomSampler(ticket.number)
        self._study.sampler = sampler
        return self._asked(values, ticket)

    def tell(self, asked: Asked, outcome: Outcome) -> None:
        trial = outcome.trial
        self._study.tell(asked.ticket, trial.quality or 0.0)
        self.trials.append(trial)
        self.failure = outcome.failure or self.failure
        if trial.cut_short and trial.quality is None and self.best is None:
            self._tried.discard(tuple(asked.values.values()))  # they may get more time later
            self._first = chain([asked.ticket.params], self._first)
        if trial.quality is not None and trial.quality > self.quality:
            self.best, self._ranker = trial, outcome.ranker

    def recall(self, parameters: dict[str, Any], trial: Trial) -> None:
        """Take in a trial of an earlier run."""
        self._recalled.append(parameters)
        self._study.enqueue_trial(parameters)
        ticket = self._study.ask()
        self.tell(self._asked(self.space.suggest(ticket), ticket), Outcome(trial))

    def ranker(self, runner: TrialRunner, executor: Executor) -> Ranker:
        """Of the best trial, which is fitted again if it was that of an earlier run."""
        assert self.best is not None
        self._ranker = self._ranker or runner.refit(self.best.model, executor)
        return self._ranker

    def importances(self) -> dict[str, float]:
        """Each searched setting's share in telling the best trials from the rest (PED-ANOVA)."""
        varied = [
            n for n in self.space.fitted if len({getattr(t.model, n) for t in self.trials}) > 1
        ]
        if len(self.trials) < MIN_TRIALS_FOR_IMPORTANCE or len(varied) < 2:
            return {}
        with warnings.catch_warnings(action="ignore"):  # it calls itself experimental
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
            found = optuna.importance.get_param_importances(
                self._study, evaluator=evaluator, params=varied
            )
        return {name: float(share) for name, share in found.items()}

    def _asked(self, values: dict[str, Any], ticket: optuna.Trial) -> Asked:
        self._tried.add(tuple(values.values()))
        self.started += 1
        lead = self.best.model if self.best else self.space.start
        climbed = {name: getattr(lead, name) for name in self.space.after_fit}
        return Asked(replace(self.space.start, **values, **climbed), values, ticket)


def _new_study(seed: int) -> optuna.Study:
    sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=RANDOM_TRIALS)
    usual = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # it announces every study
    try:
        return optuna.create_study(direction="maximize", sampler=sampler)
    finally:
        optuna.logging.set_verbosity(usual)
