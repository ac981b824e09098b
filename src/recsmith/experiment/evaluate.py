"""Fit on a split's training part, and judge on its test part."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeGuard, Unpack

from recsmith import split as splits
from recsmith.data.split import Split
from recsmith.evaluation.evaluator import DEFAULT_K, Evaluation, Evaluator, cutoffs
from recsmith.experiment.saved_models import evaluate_fitted
from recsmith.io.read import as_interactions
from recsmith.models.base import FitContext, Model
from recsmith.models.registry import MODELS, ModelLike, as_model
from recsmith.recommender import Recommender, load
from recsmith.runtime.clock import now
from recsmith.runtime.executor import Executor, running
from recsmith.runtime.options import Run, RunOptions, log
from recsmith.runtime.urls import is_url
from recsmith.scoring.ranker import Ranker


def evaluate(
    model: ModelLike | Recommender | os.PathLike[str],
    split: Split | Any,
    k: int | Iterable[int] = DEFAULT_K,
    *,
    repeats: bool | None = None,
    **run: Unpack[RunOptions],
) -> Evaluation:
    """Fit a model on a split's training part, and measure its lists on the test part.

    Args:
        model: A model, its class or its name, or any object with `fit(X)` and `score(X)`. A
            `Recommender`, or the path of a saved one, is measured as it is.
        split: A `Split`, or data for `split.auto`. For a `Recommender`, data that is not split is
            all for testing.
        k: The lengths of list to measure.
        repeats: Whether items that a user already has may be recommended and count as hits.
        **run: The run options, such as `seed`, `threads` and `device`.

    Returns:
        The `Evaluation`, with every metric at each k.

    Raises:
        DataError: The data cannot be read or split, or a `Recommender` has seen the test events.
        SettingError: The model or an option is unknown.
        TrainingError: The model gave scores that cannot be trusted.

    Example:
        >>> rs.evaluate(rs.EASE(), split, k=10).metrics["ndcg@10"]
    """
    ks, options = cutoffs(k), Run.of(run)
    if is_saved(model):
        model = load(model)
    with running(options) as executor:
        if isinstance(model, Recommender):
            return evaluate_fitted(model, split, ks, repeats, options)
        model = as_model(model)
        evaluator = Evaluator(as_split(split, options), model.with_repeats(repeats))
        model = model.resolved(evaluator.split.data.shape, options)
        if not evaluator.can_rank(model.weighting):
            log.warning("%s cannot place new items, so it gets the fallback: chance.", model.name)
        ranker, seconds = fit_and_time(model, evaluator, options, executor, log.info)
        return replace(evaluator.evaluate(ranker, ks, executor)[0], fit_seconds=seconds)


def is_saved(model: Any) -> TypeGuard[str | os.PathLike[str]]:
    """A model's name wins over a folder of that name, which ./NAME still reaches."""
    is_path = isinstance(model, str) and Path(model).expanduser().is_dir() and model not in MODELS
    return is_path or isinstance(model, os.PathLike) or is_url(model)


def fit_and_time(
    model: Model,
    evaluator: Evaluator,
    run: Run,
    executor: Executor,
    say: Callable[[str], None] = log.debug,
) -> tuple[Ranker, float]:
    started, data = now(), evaluator.split.train
    fitted = model.fit_to(
        FitContext(
            data, run, evaluator.repeats, executor, for_new_items=evaluator.split.of_new_items
        )
    )
    if fitted.note:
        say(fitted.note)
    return model.ranker(fitted.scorer, data), now() - started


def as_split(data: Split | Any, run: Run) -> Split:
    if isinstance(data, Split):
        return data
    return splits.auto(as_interactions(data, run.threads), seed=run.seed)
