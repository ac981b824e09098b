"""Trying one choice of settings on validation data."""

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.trial import TrialState, create_trial

from recsmith.errors import RecsmithError, SettingError, TooLargeError, as_failure
from recsmith.evaluation.evaluator import Evaluator
from recsmith.models.base import FitCache, FitContext, Fitted, Model
from recsmith.models.settings import Choice
from recsmith.runtime.clock import PAUSES, OutOfTimeError, now
from recsmith.runtime.executor import SERIAL, Executor
from recsmith.runtime.options import Run
from recsmith.scoring.linear import SparseWeights
from recsmith.scoring.ranker import Ranker

# A fit this near to the best gets its own search of the settings that need no new fit.
NEAR_BEST = 0.98
# They are tuned on a sample of cases, which for a model that scores every item has so many scores.
SAMPLE_SCORES = 80_000_000
# That may take as long as the fit and its scoring did, or this share of the trial's time.
AFTER_FIT_SHARE = 0.2
MIN_GAIN, DIP = 1.0005, 0.97
# Users are ranked in stages, each this many times as large, and the pruner is asked after each.
# It is told the means of groups of users, since a value for each user would cost more than ranking.
USERS_PER_GROUP, FIRST_GROUPS, STAGE_GROWTH = 50, 20, 2.5
PRUNING_P_VALUE = 0.02
OUT_OF_TIME = "Out of time."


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
    seconds_needed: float | None = None  # to finish, if it was cut short and that is known

    def to_dict(self) -> dict[str, Any]:
        values = {name: value for name, value in vars(self).items() if name != "model"}
        return {"settings": self.model.settings, **values}

    @staticmethod
    def from_dict(kind: type[Model], values: dict[str, Any]) -> "Trial":
        values = dict(values)
        for name in ("curve", "losses"):  # JSON has made text of the epochs
            values[name] = {int(epoch): value for epoch, value in values[name].items()}
        return Trial(kind(**values.pop("settings")), **values)


class Score(NamedTuple):
    """Validation quality, and its mean in each group of users. An estimate has no groups."""

    quality: float
    groups: tuple[float, ...] = ()


class TrialSpec(NamedTuple):
    """What to try. `after_fit` has the settings that need no new fit.

    `best` and `best_curve` are the score and the learning curve of the search's best trial so far.
    """

    model: Model
    after_fit: dict[str, Choice]
    best: Score
    best_curve: dict[int, float]
    seconds: float
    must_converge: bool = False


class Outcome(NamedTuple):
    """What a trial returns. It has a `ranker` and `groups` only if it beat the best so far."""

    trial: Trial
    ranker: Ranker | None = None
    groups: tuple[float, ...] = ()
    failure: RecsmithError | None = None


class TrialRunner:
    """Fits and scores one choice of settings at a time. Its trials share a cache of matrices.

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
            evaluator.split.train,
            run,
            evaluator.repeats,
            SERIAL,
            FitCache(),
            evaluator,
            k,
            user_share=evaluator.split.user_share,
        )

    def run(self, spec: TrialSpec, executor: Executor) -> Outcome:
        """Run one trial. A failure or a lack of time is part of the outcome, and is not raised."""
        model, started = spec.model, now()
        try:
            with PAUSES.stopped():  # importing PyTorch is no cost of any one trial
                model.require_extras()
            return self._try(spec, executor.within(spec.seconds), started)
        except OutOfTimeError as error:
            trial = Trial(model, None, now() - started, error=OUT_OF_TIME, cut_short=True)
            return Outcome(replace(trial, seconds_needed=error.seconds_needed))
        except Exception as error:  # the other trials are worth more than a traceback
            if isinstance(failure := as_failure(error), TooLargeError):
                self.context = replace(self.context, cache=FitCache())  # make room for the next
            return Outcome(Trial(model, None, now() - started, error=str(failure)), failure=failure)

    def refit(self, model: Model, executor: Executor) -> Ranker:
        fitted = model.fit_to(replace(self.context, executor=executor))
        return model.ranker(fitted.scorer, self.context.data)

    def _try(self, spec: TrialSpec, executor: Executor, started: float) -> Outcome:
        executor.check_time()
        model = spec.model.resolved(self.shape, self.context.run)
        context = replace(self.context, executor=executor, rival=spec.best_curve)
        fitted = model.fit_to(replace(context, must_converge=spec.must_converge))
        fit_seconds = now() - started
        score = self._score(model, fitted, spec.best, executor)
        unlimited = executor._replace(deadline=math.inf)
        rank_seconds = now() - started - fit_seconds
        if fitted.curve:  # a second fit stops at the best epoch, and checks none
            fit_seconds *= fitted.found["epochs"] / max(fitted.curve)
        is_near = score.quality >= NEAR_BEST * spec.best.quality
        executor = executor.within(max(now() - started, AFTER_FIT_SHARE * spec.seconds))
        if is_near and (tuned := self._tune_after_fit(model, fitted, spec, executor)) != model:
            reached = self._score(tuned, fitted, max(spec.best, score), unlimited)
            model, score = (tuned, reached) if reached.quality > score.quality else (model, score)
        trial = Trial(
            model.as_fitted(fitted),
            score.quality,
            now() - started,
            fit_seconds,
            rank_seconds,
            curve=fitted.curve,
            losses=fitted.losses,
            cut_short=fitted.cut_short,
            seconds_needed=2 * (now() - started) if fitted.cut_short else None,
        )
        if score.quality <= spec.best.quality:
            return Outcome(trial)
        return Outcome(trial, model.ranker(fitted.scorer, self.context.data), score.groups)

    def _tune_after_fit(
        self, model: Model, fitted: Fitted, spec: TrialSpec, executor: Executor
    ) -> Model:
        """Move each setting that needs no new fit up and down its values, on a sample of cases."""
        is_sparse = isinstance(fitted.scorer, SparseWeights)
        most = None if is_sparse else 1 + SAMPLE_SCORES // len(self.evaluator.items)
        sample, seen = self.evaluator.sample(most), dict[Model, float]()

        def quality(model: Model) -> float:
            if model not in seen:
                ranker = model.ranker(fitted.scorer, self.context.data)
                seen[model] = self._quality(sample, ranker, executor)
            return seen[model]

        # A first fit starts far from the best values, so it takes long strides and crosses dips.
        # Later ones start from the values of the best.
        passes = (
            [(1, MIN_GAIN)] if spec.best.quality > 0 else [(2, DIP), (2, MIN_GAIN), (1, MIN_GAIN)]
        )
        with suppress(OutOfTimeError):  # what was reached stands
            for (stride, bar), (name, choice) in product(passes, spec.after_fit.items()):
                start, values = model, choice.values
                at = values.index(getattr(start, name))
                for onwards in (values[at + stride :: stride], values[at::-stride][1:]):
                    for other in (replace(start, **{name: value}) for value in onwards):
                        if (ratio := quality(other) / max(quality(model), 1e-9)) > MIN_GAIN:
                            model = other
                        if ratio <= bar:
                            break
        return model

    def _quality(self, evaluator: Evaluator, ranker: Ranker, executor: Executor) -> float:
        if self.by_ratings:
            return evaluator.rating_quality(ranker)
        return evaluator.quality(ranker, self.k, executor)

    def _score(self, model: Model, fitted: Fitted, best: Score, executor: Executor) -> Score:
        """Mean NDCG, or an estimate of it if the first users put the model clearly behind `best`.

        The evaluator's users are in random order, so the first ones are a fair sample.
        """
        ranker = model.ranker(fitted.scorer, self.context.data)
        if self.by_ratings:
            return Score(self.evaluator.rating_quality(ranker))
        users, values, n_groups = len(self.evaluator), np.empty(0), FIRST_GROUPS
        while True:
            stop = n_groups * USERS_PER_GROUP
            last = not best.groups or 1.5 * stop > users  # too few are left to be worth a stage
            rows = np.arange(len(values), users if last else stop, dtype=np.int32)
            values = np.append(values, self.evaluator.qualities(ranker, self.k, executor, rows))
            in_groups = values[: len(values) - len(values) % USERS_PER_GROUP]
            groups = tuple(in_groups.reshape(-1, USERS_PER_GROUP).mean(axis=1).tolist())
            if last:
                return Score(float(values.mean()), groups)
            if should_prune(groups, best.groups[:n_groups]):
                gap = float(values.mean() - np.mean(best.groups[:n_groups]))
                return Score(max(0.0, best.quality + gap))
            n_groups = int(n_groups * STAGE_GROWTH)


def should_prune(groups: Sequence[float], best: Sequence[float]) -> bool:
    """Whether the same groups of users are clearly worse off than in the best trial.

    A trial on Ray cannot reach its search's study, so the pruner gets a study of that trial alone.
    """
    study = create_study()
    study.add_trial(create_trial(value=0, intermediate_values=dict(enumerate(best))))
    trial = create_trial(state=TrialState.RUNNING, intermediate_values=dict(enumerate(groups)))
    with warnings.catch_warnings(action="ignore"):  # it calls itself experimental
        return optuna.pruners.WilcoxonPruner(p_threshold=PRUNING_P_VALUE).prune(study, trial)


def create_study(**options: Any) -> optuna.Study:
    """A study that maximises, made without the line that Optuna logs for every new one."""
    usual = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(direction="maximize", **options)
    finally:
        optuna.logging.set_verbosity(usual)


def _for_ray(run: Run) -> Run:
    """The options for a trial on Ray.

    It keeps no checkpoints, since the folder is not on every node. It uses a GPU only if it has
    reserved one, since Ray shows all of them to a task that has reserved none.
    """
    if not run.trial_gpus and run.device.startswith("cuda"):
        raise SettingError("Trials on Ray use only the GPUs that they reserve; add --trial-gpus.")
    return replace(
        run,
        checkpoints=None,
        threads=run.trial_cpus,
        device=run.device if run.trial_gpus else "cpu",
    )
