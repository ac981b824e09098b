"""Find one model's best settings."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Unpack

import pandas as pd

from recsmith.data.split import Split
from recsmith.errors import SettingError
from recsmith.evaluation.evaluator import DEFAULT_K, Evaluator, cutoffs
from recsmith.evaluation.objective import Objective
from recsmith.experiment.evaluate import as_split
from recsmith.experiment.tracking import Tracking, time_left
from recsmith.models.base import Model
from recsmith.models.portfolio import NO_PRIOR, priors
from recsmith.models.registry import ModelLike, as_model
from recsmith.runtime.clock import now, parse_duration
from recsmith.runtime.executor import running
from recsmith.runtime.options import Run, RunOptions, require_count
from recsmith.runtime.terminal import progress_bar
from recsmith.tuning.journal import Journal
from recsmith.tuning.scheduler import Turn, run_trials
from recsmith.tuning.search import MAX_VALIDATION_USERS, Search, resumed_seconds
from recsmith.tuning.space import Ranges, Space
from recsmith.tuning.trial import Trial, TrialRunner

DEFAULT_TRIALS = 30


@dataclass(frozen=True)
class Tuning:
    """What `tune` found.

    Attributes:
        model: The model with the best settings, not yet fitted.
        metrics: That model's metrics on the validation data.
        trials: A row for each trial, with its quality, settings, seconds and error.
        importances: Each setting's share in telling good trials from bad. It is empty with fewer
            than eight trials or two varied settings.

    Example:
        >>> found = rs.tune("ease", split, trials=10)
        >>> found.trials.nlargest(3, "ndcg@20")
    """

    model: Model
    metrics: dict[str, float]
    trials: pd.DataFrame = field(repr=False)
    importances: dict[str, float] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        """The settings of `model`, by name."""
        return self.model.settings


def tune(
    model: ModelLike,
    split: Split | Any,
    trials: int | None = None,
    *,
    budget: str | float | None = None,
    k: int | Iterable[int] = DEFAULT_K,
    metric: str | None = None,
    value_col: str | None = None,
    ranges: Ranges | None = None,
    grid: Ranges | None = None,
    repeats: bool | None = None,
    track: str | Iterable[str] = (),
    **run: Unpack[RunOptions],
) -> Tuning:
    """Search for the settings with the best `metric` on `split.validation`.

    The test part is never read. With no `metric`, a model of ratings is tuned for the least RMSE.

    Args:
        model: A model, its class or its name. The settings that it was given stay fixed.
        split: A `Split`, or data for `split.auto`.
        trials: The most trials to run. By default 30, unless there is a `budget` or a `grid`.
        budget: The most time to search for, as "90s", "5m" or seconds.
        k: The lengths of list to measure.
        metric: What to maximise, as in `compare`. By default, NDCG at the largest k.
        value_col: As in `compare`.
        ranges: By setting, a list of values or a (low, high) tuple to search instead of the usual.
        grid: By setting, a list of values. Each combination is tried once, and nothing else varies.
        repeats: Whether items that a user already has may be recommended and count as hits. By
            default, only for a model that recommends nothing else.
        track: The trackers to tell of each trial: "comet" or "mlflow".
        **run: The run options, such as `seed`, `threads` and `engine`. With `checkpoints`, an
            interrupted search resumes from that folder.

    Returns:
        A `Tuning`, with the best model and every trial.

    Raises:
        DataError: The data cannot be read or split.
        SettingError: An argument is wrong, or no trial finished within the budget.
        MissingExtraError: The model, the engine or a tracker needs a package that is missing.
        RecsmithError: Every trial failed. This is the last one's error.

    Example:
        >>> found = rs.tune(rs.EASE, split, trials=20, ranges={"l2": (10, 1000)})
        >>> rs.evaluate(found.model, split)
    """
    model, ks, options = as_model(model), cutoffs(k), Run.of(run)
    if trials is not None:
        require_count("trials", trials)
    goal, repeats = Objective.parse(metric, ks[-1], value_col), model.with_repeats(repeats)
    ks, by_ratings = cutoffs([*ks, goal.k]), model.weighting.ratings and not (metric or value_col)
    objective = "rmse" if by_ratings else str(goal)
    most = trials or (DEFAULT_TRIALS if budget is None and not grid else math.inf)
    seconds = math.inf if budget is None else parse_duration(budget)
    tracking = Tracking(track, objective)
    model.require_extras()
    started = now()
    with running(options) as unlimited:
        split = as_split(split, options)
        goal = goal.with_values(split.train.catalogue, value_col)
        evaluator = Evaluator(split.validation, repeats, MAX_VALIDATION_USERS, goal)
        prior = priors(evaluator.split, repeats).get(model.name, NO_PRIOR)
        prior = prior._replace(settings=({}, *prior.settings))  # the defaults come first
        space = Space.of(model, evaluator.split, repeats, ranges, grid, prior=prior)
        runner = TrialRunner(evaluator, goal.k, options, split.data.shape, by_ratings)
        journal = Journal(runner, options.checkpoints)
        search = Search(space, options.seed, journal)
        executor = unlimited.within(started + seconds - now() - resumed_seconds([search]))

        def next_turn() -> Turn:
            late = executor.seconds_left() <= 0 or (search.trials and search.trials[-1].cut_short)
            done = late or search.exhausted or search.started >= most
            return None if done else (search, math.inf)

        with progress_bar(f"Tuning {model.name}", trials, options.progress) as advance:

            def show(search: Search) -> None:
                best = 1 / search.quality if by_ratings else search.quality
                left = time_left(executor.deadline, ", ")
                advance(f"trial {len(search.trials)}, best {objective} {best:.4f}{left}")

            run_trials(next_turn, runner, executor, [show, tracking.trial])
        if search.best is None:
            raise search.failure or SettingError(
                f"No trial of {model.name} finished in time; raise the budget."
            )
        local = unlimited.local()
        result, _ = evaluator.evaluate(search.ranker(runner, local), ks, local)
    journal.discard()
    tracking.best(search.best.model, result.metrics)
    frame = trials_frame(search.trials, objective)
    frame = frame.assign(rmse=1 / frame["rmse"]) if by_ratings else frame
    return Tuning(search.best.model, result.metrics, frame, search.importances())


def trials_frame(trials: Iterable[Trial], objective: str) -> pd.DataFrame:
    return pd.DataFrame(
        [
            {objective: t.quality, **t.model.settings, "seconds": t.seconds, "error": t.error}
            for t in trials
        ]
    )
