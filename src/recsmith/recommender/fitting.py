"""From a model and data to a recommender."""

from typing import Any, Unpack

from recsmith.io.read import as_interactions
from recsmith.models.base import FitContext
from recsmith.models.registry import ModelLike, as_model
from recsmith.recommender import Recommender
from recsmith.recommender.indexing import DEFAULT_RECALL, indexed_if_possible, is_slow
from recsmith.runtime.executor import running
from recsmith.runtime.extras import require_extra
from recsmith.runtime.options import Run, RunOptions, log


def fit(
    model: ModelLike,
    data: Any,
    *,
    repeats: bool | None = None,
    index: bool | None = None,
    **run: Unpack[RunOptions],
) -> Recommender:
    """Fit a model to a log.

    Args:
        model: A model, its class or its name, or any object with `fit(X)` and `score(X)`.
        data: `Interactions`, or anything that `read` takes.
        repeats: Whether lists may hold items that a user already has. By default, only for
            buy-again.
        index: Whether to search approximately. By default, past 1 GB of item vectors.
        **run: The run options, such as `seed`, `threads` and `device`.

    Returns:
        The `Recommender`.

    Raises:
        DataError: The data cannot be read, or lacks what the model needs.
        SettingError: The model or an option is unknown.
        TooLargeError: The fit would not fit in memory.
        TrainingError: The fit gave numbers that cannot be trusted.

    Example:
        >>> rec = rs.fit(rs.EASE(l2=200), "orders.csv")
    """
    model, options = as_model(model), Run.of(run)
    if index:
        require_extra("index", "An approximate index")
    with running(options) as executor:
        data = as_interactions(data, options.threads)
        context = FitContext(data, options, model.with_repeats(repeats), executor)
        recommender = Recommender.assembled(model, context, model.fit_to(context))
        if recommender.note:
            log.info("%s", recommender.note)
        if is_slow(recommender) if index is None else index:
            return indexed_if_possible(recommender, DEFAULT_RECALL, executor)
        return recommender
