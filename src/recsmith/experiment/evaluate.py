"""Fit on a split's training part, and judge on its test part."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Unpack

from recsmith.data import split as splits
from recsmith.data.split import Split
from recsmith.evaluation.judge import DEFAULT_K, Evaluation, Judge, cutoffs
from recsmith.models.base import Model, Training
from recsmith.models.registry import ModelLike, as_model
from recsmith.runtime.clock import now
from recsmith.runtime.cluster import running
from recsmith.runtime.options import Run, RunOptions, log
from recsmith.scoring.ranker import Ranker


def evaluate(
    model: ModelLike,
    split: Split | Any,
    k: int | Iterable[int] = DEFAULT_K,
    *,
    repeats: bool = False,
    **run: Unpack[RunOptions],
) -> Evaluation:
    """Every metric at each k. Data that is not yet split gets `split.auto`.

    With `repeats`, items that a user already has may be recommended and count as hits.
    """
    model, ks, options = as_model(model), cutoffs(k), Run.of(run)
    with running(options):
        judge = Judge(as_split(split, options), repeats)
        if not judge.can_rank(model.weighting):
            log.warning("%s cannot place new items, so it gets the fallback: chance.", model.name)
        ranker, seconds = fit_and_time(model, judge, options, log.info)
        return replace(judge.judge(ranker, model.weightings, ks)[0], fit_seconds=seconds)


def fit_and_time(
    model: Model, judge: Judge, run: Run, say: Callable[[str], None] = log.debug
) -> tuple[Ranker, float]:
    started, data = now(), judge.split.train
    _, fitted = model.fit_to(
        Training(data, run, judge.repeats, for_new_items=judge.split.of_new_items)
    )
    if fitted.note:
        say(fitted.note)
    return model.ranker(fitted.scorer, data), now() - started


def as_split(data: Split | Any, run: Run) -> Split:
    return data if isinstance(data, Split) else splits.auto(data, seed=run.seed)
