"""The search for one model's settings, as an Optuna study."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import optuna
from optuna.samplers import BaseSampler, GridSampler, RandomSampler, TPESampler
from optuna.trial import TrialState

from recsmith.errors import RecsmithError
from recsmith.models.portfolio import Prior
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import log
from recsmith.scoring.ranker import Ranker
from recsmith.tuning.journal import Journal
from recsmith.tuning.space import Space
from recsmith.tuning.trial import Outcome, Score, Trial, TrialRunner, TrialSpec, create_study

RANDOM_TRIALS, EXPLORING_TRIALS = 5, 9
MAX_REDRAWS = 1000
MIN_GAIN = 1.002
MAX_VALIDATION_USERS = 20_000
MIN_TRIALS_FOR_IMPORTANCE = 8


class Search:
    """Proposes settings with `ask`, and records results with `tell`. Trials may overlap.

    Each trial of the study has two user attributes: `settings`, which tells a repeated draw from
    a new one, and `result`. The best trial's intermediate values are its means by group of users.
    `trials` has the results as objects, in the order that they finished.
    """

    def __init__(self, space: Space, seed: int, journal: Journal) -> None:
        self.space, self._journal = space, journal
        self._random = np.random.default_rng(seed)
        self._study = create_study(sampler=_sampler(space, seed))
        earlier = journal.read(space)
        self._study.add_trials(earlier)
        self.trials = [Trial.from_dict(type(space.start), t.user_attrs["result"]) for t in earlier]
        self.failure: RecsmithError | None = None
        self._ranker: Ranker | None = None
        self._first = self._first_parameters()

    def start_from(self, prior: Prior) -> None:
        """Take a better prior than the portfolio's."""
        self.space = replace(self.space, prior=prior)
        self._first = self._first_parameters()

    @property
    def name(self) -> str:
        return self.space.name

    @property
    def seconds(self) -> float:
        return sum(trial.seconds for trial in self.trials)

    @property
    def best(self) -> Trial | None:
        """The trial of the highest quality, and of equals the one that finished first."""
        scored = (trial for trial in self.trials if trial.quality is not None)
        return max(scored, key=lambda trial: trial.quality or 0, default=None)

    @property
    def quality(self) -> float:
        return max((t.quality for t in self.trials if t.quality is not None), default=-1.0)

    @property
    def started(self) -> int:
        """How many trials are finished or running."""
        return len(self._tried())

    @property
    def exhausted(self) -> bool:
        return not self._first and len(set(self._tried())) >= self.space.size

    def trials_since_gain(self) -> int:
        """How many trials have finished since the quality last rose by more than noise."""
        best = self.quality
        near = (at for at, t in enumerate(self.trials) if (t.quality or 0) * MIN_GAIN >= best)
        return len(self.trials) - 1 - next(near, 0)

    def may_recover(self) -> bool:
        """Whether other settings are worth a try, where none has worked yet."""
        return self.started < RANDOM_TRIALS

    def ask(self, seconds: float) -> tuple[optuna.Trial, TrialSpec]:
        """The study's handle for the next trial, and what to run within `seconds`."""
        best, space = self.best, self.space
        tried = [] if self._first else self._tried()  # a queued trial may be a retry
        if self._first:
            self._study.enqueue_trial(self._first.pop(0))
        elif best and not space.grid and len(tried) >= EXPLORING_TRIALS and len(tried) % 2:
            # In a few dozen trials TPE seldom refines, so every other one is a small step.
            self._study.enqueue_trial(space.near(best.model, self._random))
        handle, values = self._draw(set(tried))
        lead = best.model if best else space.first_models[0]
        inherited = {name: getattr(lead, name) for name in space.after_fit}
        model = replace(space.start, **values, **inherited)
        groups = self._study.best_trial.intermediate_values.values() if best else ()
        score, curve = Score(self.quality, tuple(groups)), best.curve if best else {}
        return handle, TrialSpec(model, space.after_fit, score, curve, seconds, seconds < math.inf)

    def tell(self, handle: optuna.Trial, outcome: Outcome) -> None:
        trial = outcome.trial
        for step, mean in enumerate(outcome.groups):
            handle.report(mean, step)
        handle.set_user_attr("result", trial.to_dict())
        finished = self._study.tell(handle, trial.quality or 0.0)
        self.trials.append(trial)
        self.failure = outcome.failure or self.failure
        if trial is self.best:
            self._ranker = outcome.ranker
        if trial.quality is not None:
            self._journal.write(self.space, finished)
        elif trial.cut_short and self.best is None:  # these settings may get more time later
            self._first.append(finished.params)

    def ranker(self, runner: TrialRunner, executor: Executor) -> Ranker:
        """The best trial's ranker. A trial of an earlier run is fitted again for it."""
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

    def _draw(self, tried: set[str]) -> tuple[optuna.Trial, dict[str, Any]]:
        """Settings that are not among `tried`. If TPE repeats itself, they are drawn at random."""
        sampler = self._study.sampler
        for redraws in count():
            drawn = self._study.ask()
            values = self.space.suggest(drawn)
            if repr(values) not in tried or redraws > MAX_REDRAWS:
                break
            self._study.tell(drawn, state=TrialState.FAIL)
            if redraws == 1 and not self.space.grid:
                self._study.sampler = RandomSampler(drawn.number)
        self._study.sampler = sampler
        drawn.set_user_attr("settings", repr(values))
        return drawn, values

    def _tried(self) -> list[str]:
        states = TrialState.RUNNING, TrialState.COMPLETE
        return [t.user_attrs["settings"] for t in self._study.get_trials(False, states)]

    def _first_parameters(self) -> list[dict[str, Any]]:
        """Those of the space's first models that are not tried yet."""
        seen = [trial.params for trial in self._study.get_trials(False)]
        n_tried, space = len(seen), self.space
        for parameters in map(space.parameters, [] if space.grid else space.first_models):
            if parameters not in seen:
                seen.append(parameters)
        return seen[n_tried:]


def resumed_seconds(searches: Sequence[Search]) -> float:
    """Say how many trials these new searches took over, and return the time that those took."""
    if trials := sum(len(search.trials) for search in searches):
        log.info("Resuming after %s finished trials.", f"{trials:,}")
    return sum(search.seconds for search in searches)


class _AskAndTellGrid(GridSampler):
    def after_trial(self, *args: Any, **kwargs: Any) -> None:
        """Optuna's own stops the study at the end of the grid, which needs `Study.optimize`."""


def _sampler(space: Space, seed: int) -> BaseSampler:
    if space.grid:
        return _AskAndTellGrid(space.positions, seed % 2**32)
    return TPESampler(seed=seed % 2**32, n_startup_trials=RANDOM_TRIALS)
