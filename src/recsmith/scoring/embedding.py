"""Scores that are `encode(user) . item_vectors + bias`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsmith.arrays import Floats, Indices, Longs
from recsmith.kernels.topk import top_of_dense
from recsmith.scoring.encoders import Encoder, Layer, Layers
from recsmith.scoring.scorer import Request, Scorer

SCORES_PER_TILE = 1 << 19
PAIRS_AT_ONCE = 1 << 14


@dataclass(frozen=True, eq=False)
class Embedding(Scorer):
    """With `rating_scale`, the lowest, mean and highest rating, scores are predicted ratings."""

    encoder: Encoder
    item_vectors: Floats
    bias: Floats | None = None
    logits: bool = False
    rating_scale: tuple[float, float, float] | None = None
    uses_blas = True

    def scores(self, request: Request) -> Floats:
        return self._decode(self.encoder.encode(request.histories, request.users), slice(None))

    def best(self, request: Request, trend: Floats | None, keys: Longs) -> bool:
        vectors = self.encoder.encode(request.histories, request.users)
        width = SCORES_PER_TILE // len(vectors)
        for first in range(0, len(self.item_vectors), width):
            items = slice(first, first + width)
            scores = self._decode(vectors, items)
            if trend is not None:
                self.apply_trend(scores, trend[items])
            if not top_of_dense(scores, first, request.blocked, request.allowed, keys):
                return False
        return True

    def ratings(self, request: Request, rows: Indices, items: Indices) -> Floats:
        """The predicted rating of each of `items` for its row. The item -1 gets the mean."""
        assert self.rating_scale is not None
        lowest, mean, highest = self.rating_scale
        vectors, predicted = (
            self.encoder.encode(request.histories, request.users),
            np.empty(len(rows), np.float32),
        )
        for start in range(0, len(rows), PAIRS_AT_ONCE):
            some = slice(start, start + PAIRS_AT_ONCE)
            predicted[some] = np.einsum(
                "pf,pf->p", vectors[rows[some]], self.item_vectors[items[some]]
            )
        predicted += 0 if self.bias is None else self.bias[items]
        return np.where(items >= 0, predicted.clip(lowest, highest), np.float32(mean))

    def rows_at_once(self, items: int) -> int:
        return max(1, 16 * SCORES_PER_TILE // items)

    def for_similar_items(self) -> Scorer:
        return self._cosine

    @cached_property
    def _cosine(self) -> Scorer:
        norms = np.linalg.norm(self.item_vectors, axis=1, keepdims=True)
        directions = self.item_vectors / np.maximum(norms, np.float32(1e-30))
        return Embedding(Layers((Layer(directions),)), directions)

    def _decode(self, vectors: Floats, items: slice) -> Floats:
        scores = vectors @ self.item_vectors[items].T
        if self.bias is not None:
            scores += self.bias[items]
        return scores
