"""When a recommender gets an approximate index, and on whom its recall is measured."""

from dataclasses import replace
from functools import partial
from numbers import Real
from typing import TypeVar

import numpy as np

from recsmith.arrays import lengths_of
from recsmith.errors import RecsmithError, SettingError
from recsmith.kernels.csr import CSR
from recsmith.kernels.topk import Scales
from recsmith.recommender.state import RecommenderState
from recsmith.runtime.executor import Executor
from recsmith.runtime.extras import require_extra
from recsmith.runtime.options import log
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.index import Index, clashes_with_torch
from recsmith.scoring.ranker import top
from recsmith.scoring.scorer import NO_MATRIX, Request

P = TypeVar("P", bound=RecommenderState)

DEFAULT_RECALL, MEASURED_USERS = 0.95, 512
# One user's exact search reads all the item vectors: about 50 ms for this many bytes.
MAX_EXACT_BYTES = 1e9
MAX_DIMENSIONS = 256  # an index of longer vectors takes long to build, so it must be asked for


def index_of(rec: RecommenderState) -> Index | None:
    scorer = rec.ranker.scorer
    return scorer.index if isinstance(scorer, Embedding) else None


def with_index(rec: P, recall: float | None, executor: Executor) -> P:
    scorer = replace(rec.embedding(), index=None)
    if recall is not None:
        if not (isinstance(recall, Real) and 0 < recall < 1):
            raise SettingError(f"recall must lie between 0 and 1, not {recall!r}.")
        require_extra("index", "An approximate index")
        if clashes_with_torch():
            raise SettingError(
                "On macOS, faiss cannot run in a process that has loaded PyTorch; save the model, "
                "and in another process call rs.load(path).indexed().save(path)."
            )
        # Users are in random order.
        users = np.flatnonzero(rec.history.entries.lengths)[:MEASURED_USERS].astype(np.int32)
        own = rec.history.take(users)
        blocked = CSR.empty(*own.entries.shape) if rec.repeats else own.pairs()
        request = rec.ranker.prepared(Request(own, users, blocked, executor=executor.local()))
        request = request._replace(bonus=NO_MATRIX)  # lists with a bonus never use the index
        index = calibrated_index(scorer, request, rec.ranker.trend, float(recall))
        log.info("The index finds %.1f%% of the exact top 10.", 100 * index.recall)
        scorer = replace(scorer, index=index)
    return replace(rec, ranker=replace(rec.ranker, scorer=scorer))


def is_slow(rec: RecommenderState) -> bool:
    """Whether exact search takes long enough to be worth an index that was not asked for."""
    scorer = rec.ranker.scorer
    table = scorer.item_vectors if isinstance(scorer, Embedding) else np.empty((0, 0))
    return table.nbytes > MAX_EXACT_BYTES and table.shape[1] <= MAX_DIMENSIONS


def indexed_if_possible(rec: P, recall: float, executor: Executor) -> P:
    """A fit is worth more than its index."""
    try:
        return with_index(rec, recall, executor)
    except (RecsmithError, MemoryError) as error:
        log.warning("Search stays exact. %s", error)
        return rec


def indexed_like(rec: P, earlier: RecommenderState, executor: Executor) -> P:
    """With a new index, if the model that it was made from had one."""
    if (index := index_of(earlier)) is None:
        return rec
    return indexed_if_possible(with_index(rec, None, executor), index.wanted, executor)


def calibrated_index(
    scorer: Embedding, request: Request, trend: Scales | None, recall: float
) -> Index:
    """One that reads as few lists as give that recall at 10 for `request`. `scorer` has none."""
    vectors = partial(scorer.folded_vectors, trend=trend)
    index = Index.of(vectors, lengths_of(scorer.item_vectors), recall, request.executor.threads)
    exact = top(scorer, request, 10, trend)[0]
    while True:
        found = top(replace(scorer, index=index), request, 10, trend)[0]
        shares = (exact[:, :, None] == found[:, None, :]).any(axis=2).mean(axis=1)
        margin = 2 * shares.std() / len(shares) ** 0.5  # for the users who are not in this sample
        if shares.mean() - margin >= recall or index.probes >= index.lists:
            return replace(index, recall=float(shares.mean()))
        index = replace(index, probes=min(index.lists, index.probes + 1 + index.probes // 4))
