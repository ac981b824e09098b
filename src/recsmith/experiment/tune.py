"""Find one model's best settings."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Unpack

import pandas as pd

from recsmith.data.split import Split
from recsmith.errors import SettingError
from recsmith.evaluation.judge import DEFAULT_K, Judge, cutoffs
from recsmith.experiment.evaluate import as_split
from recsmith.experiment.search import MOST_VALIDATION_USERS, Search, Trial
from recsmith.experiment.space import Ranges, Space
from recsmith.models.base import Model, Shared
from recsmith.models.registry import ModelLike, as_model
from recsmith.runtime.clock import parse_duration, seconds_left, time_limit
from recsmith.runtime.options import Run, RunOptions, require_count
from recsmith.runtime.progress import progress_bar
from recsmith.runtime.threads import limit_threads

DEFAULT_TRIALS = 30


@dataclass(frozen=True)
class Tuning:
    """`model` has the best settings found, and `metrics` are its own on the validation data."""

    model: Model
    metrics: dict[str, float]
    trials: pd.DataFrame = field(repr=False)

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
    repeats: bool = False,
    **run: Unpack[RunOptions],
) -> Tuning:
    """Maximise NDCG at the largest k on `split.validation`. The test part is never read.

    A model of ratings is tuned for the least RMSE.
    The search ends after `trials` (30, unless there is a `budget` of time). Settings that `model`
    changes from their defaults stay fixed; `ranges` replaces the search range of any setting.
    """
    model, ks, options = as_model(model), cutoffs(k), Run.of(run)
    if trials is not None:
        require_count("trials", trials)
    by_ratings = model.weighting.ratings
    objective = "rmse" if by_ratings else f"ndcg@{ks[-1]}"
    most = trials or (DEFAULT_TRIALS if budget is None else math.inf)
    with limit_threads(options.threads):
        with time_limit(math.inf if budget is None else parse_duration(budget)):
            judge = Judge(as_split(split, options).validation, repeats, MOST_VALIDATION_USERS)
            space = Space.of(model, judge.split.train, repeats, ranges)
            search = Search(space, judge, ks[-1], options, Shared(), by_ratings)
            with progress_bar(f"Tuning {model.name}", trials, options.progress) as advance:
                while len(search.trials) < most and not search.exhausted and seconds_left() > 0:
                    if search.step().cut_short:
                        break
                    best = 1 / search.quality if by_ratings else search.quality
                    advance(f"trial {len(search.trials)}, best {objective} {best:.4f}")
        if search.best is None or search.best_ranker is None:
            raise search.failure or SettingError(
                f"No trial of {model.name} finished in time; raise the budget."
            )
        result, _ = judge.judge(search.best_ranker, search.best.model.weightings, ks)
    frame = trials_frame(search.trials, objective)
    return Tuning(
        search.best.model,
        result.metrics,
        frame.assign(rmse=1 / frame["rmse"]) if by_ratings else frame,
    )


def trials_frame(trials: Iterable[Trial], objective: str) -> pd.DataFrame:
    return pd.DataFrame(
        [
            {objective: t.quality, **t.model.settings, "seconds": t.seconds, "error": t.error}
            for t in trials
        ]
    )
