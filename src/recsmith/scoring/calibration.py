"""Building the index of an embedding, and measuring how much of it a search has to read."""

from dataclasses import replace

import numpy as np

from recsmith.arrays import Floats, Indices, lengths_of
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.index import Index
from recsmith.scoring.ranker import top
from recsmith.scoring.scorer import Request


def calibrated_index(
    scorer: Embedding, request: Request, trend: Floats | None, recall: float
) -> Index:
    """One that reads as few lists as give that recall at 10 for `request`. `scorer` has none."""

    def with_bias(items: Indices) -> Floats:
        vectors = np.pad(scorer.item_vectors[items], ((0, 0), (0, 1)))
        vectors[:, -1] = 0 if scorer.bias is None else scorer.bias[items]
        if trend is not None:
            scorer.apply_trend(vectors[:, -1] if scorer.logits else vectors.T, trend[items])
        return vectors

    index = Index.of(with_bias, lengths_of(scorer.item_vectors), recall)
    exact = top(scorer, request, 10, trend)[0]
    while True:
        found = top(replace(scorer, index=index), request, 10, trend)[0]
        shares = (exact[:, :, None] == found[:, None, :]).any(axis=2).mean(axis=1)
        margin = 2 * shares.std() / len(shares) ** 0.5  # for the users who are not in this sample
        if shares.mean() - margin >= recall or index.probes >= index.lists:
            return replace(index, recall=float(shares.mean()))
        index = replace(index, probes=min(index.lists, index.probes + 1 + index.probes // 4))
