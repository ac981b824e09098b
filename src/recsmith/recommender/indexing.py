"""When a recommender gets an approximate index, and on whom its recall is measured."""

from dataclasses import replace
from numbers import Real
from typing import TypeVar

import numpy as np

from recsmith.errors import MissingExtraError, SettingError, TooLargeError
from recsmith.kernels.rows import Rows
from recsmith.recommender.parts import Parts
from recsmith.runtime.extras import require_extra
from recsmith.runtime.options import log
from recsmith.scoring import vectors
from recsmith.scoring.calibration import calibrated_index
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.index import Index
from recsmith.scoring.scorer import Request

P = TypeVar("P", bound=Parts)

DEFAULT_RECALL, MEASURED_USERS = 0.95, 512
# One user's exact search reads all the item vectors: about 50 ms for this many bytes.
MOST_EXACT_BYTES = 1e9
MOST_DIMENSIONS = 256  # an index of longer vectors takes long to build, so it must be asked for


def index_of(parts: Parts) -> Index | None:
    scorer = parts.ranker.scorer
    return scorer.index if isinstance(scorer, Embedding) else None


def with_index(parts: P, recall: float | None) -> P:
    scorer = replace(vectors.as_embedding(parts.ranker.scorer, parts.name), index=None)
    if recall is not None:
        if not (isinstance(recall, Real) and 0 < recall < 1):
            raise SettingError(f"recall must lie between 0 and 1, not {recall!r}.")
        require_extra("index", "An approximate index")
        histories = parts.audience.views[0]
        # Users are in random order.
        users = np.flatnonzero(histories.lengths)[:MEASURED_USERS].astype(np.int32)
        own = histories.take(users)
        request = Request((own,), users, Rows.empty(*own.shape) if parts.repeats else own)
        index = calibrated_index(scorer, request, parts.ranker.trend, float(recall))
        log.info("The index finds %.1f%% of the exact top 10.", 100 * index.recall)
        scorer = replace(scorer, index=index)
    return replace(parts, ranker=replace(parts.ranker, scorer=scorer))


def indexed_if_slow(parts: P) -> P:
    scorer = parts.ranker.scorer
    table = scorer.item_vectors if isinstance(scorer, Embedding) else np.empty((0, 0))
    if table.nbytes <= MOST_EXACT_BYTES or table.shape[1] > MOST_DIMENSIONS:
        return parts
    try:
        return with_index(parts, DEFAULT_RECALL)
    except (MissingExtraError, TooLargeError) as error:
        log.info("Search stays exact. %s", error)
        return parts
