"""Scores that are `encode(user) . item_vectors + bias`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsmith.arrays import Floats, Longs
from recsmith.kernels.topk import top_of_dense
from recsmith.scoring.encoders import Encoder, Layer, Layers
from recsmith.scoring.scorer import Request, Scorer

SCORES_PER_TILE = 1 << 19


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
