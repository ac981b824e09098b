"""Building the index of an embedding, and measuring how much of it a search has to read."""

from dataclasses import replace
from functools import partial

from recsmith.arrays import lengths_of
from recsmith.kernels.topk import Scales
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.index import Index
from recsmith.scoring.ranker import top
from recsmith.scoring.scorer import Request


def calibrated_index(
    scorer: Embedding, request: Request, trend: Scales | None, recall: float
) -> Index:
    """One that reads as few lists as give that recall at 10 for `request`. `scorer` has none."""
    vectors = partial(scorer.folded_vectors, trend=trend)
    index = Index.of(vectors, lengths_of(scorer.item_vectors), recall)
    exact = top(scorer, request, 10, trend)[0]
    while True:
        found = top(replace(scorer, index=index), request, 10, trend)[0]
        shares = (exact[:, :, None] == found[:, None, :]).any(axis=2).mean(axis=1)
        margin = 2 * shares.std() / len(shares) ** 0.5  # for the users who are not in this sample
        if shares.mean() - margin >= recall or index.probes >= index.lists:
            return replace(index, recall=float(shares.mean()))
        index = replace(index, probes=min(index.lists, index.probes + 1 + index.probes // 4))
