"""From a model and data to a recommender."""

from collections.abc import Mapping
from typing import Any, TypeVar, Unpack

from recsmith.data.ids import Ids
from recsmith.io.read import as_interactions
from recsmith.models.base import FitContext
from recsmith.models.linear.together import fit_together
from recsmith.models.registry import ModelLike, as_model
from recsmith.recommender import Recommender
from recsmith.recommender.attributes import check_rules
from recsmith.recommender.indexing import DEFAULT_RECALL, indexed_if_possible, is_slow
from recsmith.recommender.placing import placed
from recsmith.recommender.state import RecommenderState
from recsmith.runtime.executor import Executor, running
from recsmith.runtime.extras import require_extra
from recsmith.runtime.options import Run, RunOptions, log
from recsmith.scoring.rules import Rules

P = TypeVar("P", bound=RecommenderState)


def fit(
    model: ModelLike,
    data: Any,
    *,
    repeats: bool | None = None,
    index: bool | None = None,
    together: bool = True,
    rules: Rules | Mapping[str, Any] | None = None,
    **run: Unpack[RunOptions],
) -> Recommender:
    """Fit a model to a log.

    Args:
        model: A model, its class or its name, or any object with `fit(X)` and `score(X)`.
        data: `Interactions`, or anything that `read` takes.
        repeats: Whether lists may hold items that a user already has. By default, only for
            buy-again.
        index: Whether to search approximately. By default, past 1 GB of item vectors.
        together: Whether to fit what goes together in a basket too, if the log has baskets.
        rules: The `Rules`, or a dict of them, to save with the model.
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
    model, options, rules = as_model(model), Run.of(run), Rules.of(rules)
    if index:
        require_extra("index", "An approximate index")
    with running(options) as executor:
        data = as_interactions(data, options.threads)
        check_rules(rules, data)
        context = FitContext(data, options, model.with_repeats(repeats), executor)
        recommender = Recommender.assembled(model, context, model.fit_to(context))
        recommender = equipped(recommender, together, rules, options, executor)
        if recommender.note:
            log.info("%s", recommender.note)
        if is_slow(recommender) if index is None else index:
            return indexed_if_possible(recommender, DEFAULT_RECALL, executor)
        return recommender


def equipped(
    rec: P, together: bool, rules: Rules, run: Run, executor: Executor, added: Ids | None = None
) -> P:
    """With what stands beside any model: its basket ranker, its new items and its rules."""
    rec = rec.changed(
        basket_ranker=fit_together(rec.data, executor) if together else None,
        wants_baskets=together,
        new_items=placed(rec.data, rec.items, added, run, executor),
    )
    return rec.under(rules)
