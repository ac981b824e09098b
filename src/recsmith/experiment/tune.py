"""Find one model's best settings."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Unpack

import pandas as pd

from recsmith.data.split import Split
from recsmith.errors import SettingError
from recsmith.evaluation.evaluator import DEFAULT_K, Evaluator, cutoffs
from recsmith.experiment.evaluate import as_split
from recsmith.experiment.tracking import Tracking
from recsmith.models.base import Model
from recsmith.models.registry import ModelLike, as_model
from recsmith.runtime.clock import now, parse_duration
from recsmith.runtime.executor import running
from recsmith.runtime.options import Run, RunOptions, require_count
from recsmith.runtime.terminal import progress_bar
from recsmith.tuning.engine import Engine
from recsmith.tuning.journal import Journal
from recsmith.tuning.search import MAX_VALIDATION_USERS, Search
from recsmith.tuning.space import Ranges, Space
from recsmith.tuning.trial import Trial, TrialRunner

DEFAULT_TRIALS = 30


@dataclass(frozen=True)
class Tuning:
    """`model` has the best settings found, and `metrics` are its own on the validation data.

    `importances` has each setting's share in telling good trials from bad, given enough trials.
    """

    model: Model
    metrics: dict[str, float]
    trials: pd.DataFrame = field(repr=False)
    importances: dict[str, float] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        return self.model.settings


def tune(
    model: ModelLike,
    split: Split | Any,
    trials: int | None = None,
    *,
    budget: str | float | None = None,
    k: int | Iterable[int] = DEFAULT_K,
    ranges: Ranges | None = None,
    grid: Ranges | None = None,
    repeats: bool | None = None,
    track: str | Iterable[str] = (),
    **run: Unpack[RunOptions],
) -> Tuning:
    """Maximise NDCG at the largest k on `split.validation`. The test part is never read.

    A model of ratings is tuned for the least RMSE.
    The search ends after `trials` (30, unless there is a `budget` of time). Settings that `model`
    was given stay fixed; `ranges` replaces the search range of any setting.
    With `grid`, each combination of its values is tried once, and nothing else varies.
    """
    model, ks, options = as_model(model), cutoffs(k), Run.of(run)
    if trials is not None:
        require_count("trials", trials)
    by_ratings, repeats = model.weighting.ratings, model.with_repeats(repeats)
    objective = "rmse" if by_ratings else f"ndcg@{ks[-1]}"
    most = trials or (DEFAULT_TRIALS if budget is None and not grid else math.inf)
    seconds = math.inf if budget is None else parse_duration(budget)
    tracking = Tracking(track, objective)
    model.require_extras()
    started = now()
    with running(options) as unlimited:
        split = as_split(split, options)
        evaluator = Evaluator(split.validation, repeats, MAX_VALIDATION_USERS)
        search = Search(Space.of(model, evaluator.split, repeats, ranges, grid), options.seed)
        runner = TrialRunner(evaluator, ks[-1], options, split.data.shape, by_ratings)
        journal = Journal(runner, options.checkpoints)
        executor = unlimited.within(started + seconds - now() - journal.recall([search]))

        def pick() -> tuple[Search, float] | None:
            late = executor.seconds_left() <= 0 or (search.trials and search.trials[-1].cut_short)
            return (
                None if late or search.exhausted or search.started >= most else (search, math.inf)
            )

        with (
            progress_bar(f"Tuning {model.name}", trials, options.progress) as advance,
        ):

            def show(search: Search) -> None:
                best = 1 / search.quality if by_ratings else search.quality
                advance(f"trial {len(search.trials)}, best {objective} {best:.4f}")

            Engine(runner, journal, executor, [show, tracking.trial]).drive(pick)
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
