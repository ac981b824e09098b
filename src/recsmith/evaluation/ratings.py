"""Judging a model that predicts ratings."""

import numpy as np

from recsmith.data.recency import Weighting
from recsmith.data.split import Split
from recsmith.evaluation.metrics import rating_errors
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.scorer import Request, Scorer
from recsmith.scoring.vectors import predicts_ratings


def held_out_errors(scorer: Scorer, weighting: Weighting, split: Split) -> dict[str, float]:
    """RMSE and MAE over all held-out ratings, low ones too; empty if there are none.

    An item that has no like in training is predicted by its mean rating there.
    """
    test = split.test.rated
    if (
        not (isinstance(scorer, Embedding) and predicts_ratings(scorer))
        or test.likes.rating is None
    ):
        return {}
    histories = split.histories(test.users, weighting)
    request = Request((histories,), split.train.users.locate(test.users), histories)
    items = split.train.items.locate(test.items)[test.likes.item]
    means = split.train.mean_ratings(test.items)[test.likes.item]
    predicted = scorer.ratings(request, test.likes.user, items, means)
    return rating_errors(predicted, np.asarray(test.likes.rating))
