"""From a model and data to a recommender."""

from typing import Any, Unpack

from recsmith.data.read import as_interactions
from recsmith.models.base import Training
from recsmith.models.registry import ModelLike, as_model
from recsmith.recommender import Recommender
from recsmith.recommender.indexing import indexed_if_slow
from recsmith.runtime.cluster import running
from recsmith.runtime.options import Run, RunOptions, log


def fit(
    model: ModelLike, data: Any, *, repeats: bool = False, **run: Unpack[RunOptions]
) -> Recommender:
    """Fit a model to `Interactions`, or to anything that `read` takes.

    With `repeats`, the recommender may list items that a user already has.
    """
    model, options = as_model(model), Run.of(run)
    with running(options):
        recommender = Recommender.fitted(model, Training(as_interactions(data), options, repeats))
        if recommender.note:
            log.info("%s", recommender.note)
        return indexed_if_slow(recommender)
