"""From a model and data to a recommender."""

from typing import Any, Unpack

from recsmith.data.read import as_interactions
from recsmith.models.base import Training
from recsmith.models.registry import ModelLike, as_model
from recsmith.recommender import Recommender
from recsmith.runtime.options import Run, RunOptions, log
from recsmith.runtime.threads import limit_threads
from recsmith.scoring.query import Audience


def fit(
    model: ModelLike, data: Any, *, repeats: bool = False, **run: Unpack[RunOptions]
) -> Recommender:
    """Fit a model to `Interactions`, or to anything that `read` takes.

    With `repeats`, the recommender may list items that a user already has.
    """
    model, options = as_model(model), Run.of(run)
    with limit_threads(options.threads):
        data = as_interactions(data)
        x, fitted = model.fit_to(Training(data, options, repeats))
    if fitted.note:
        log.info("%s", fitted.note)
    views = (x, *(weighting.matrix(data) for weighting in model.weightings[1:]))
    return Recommender(
        model.name,
        model.as_fitted(fitted).settings,
        repeats,
        Audience(
            data.users, model.weightings, views, data.dislikes_among(data.items).pairs(data.shape)
        ),
        data.items,
        model.ranker(fitted.scorer, data),
        data.catalogue,
        fitted.note,
    )
