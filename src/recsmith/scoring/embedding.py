"""Scores that are `encode(user) . item_vectors + bias`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsmith.arrays import Array, Floats, Indices, Longs, at_unit_length
from recsmith.kernels.csr import CSR
from recsmith.kernels.topk import Scales, top_of_dense, top_of_few
from recsmith.scoring.encoders import Encoder, Layer, Layers
from recsmith.scoring.index import Index
from recsmith.scoring.scorer import Request, Scorer

SCORES_PER_TILE = 1 << 19
PAIRS_AT_ONCE = 1 << 14
PAIR_COST = 50  # of one score on its own, in scores of a matrix product
SHORTLIST = 2  # times k, which makes up for the rounding within an index


@dataclass(frozen=True, eq=False)
class Embedding(Scorer):
    """Scores that are `encoder(history) @ item_vectors.T + bias`.

    Args:
        encoder: Turns a history into a vector.
        item_vectors: A row for each item.
        bias: A number for each item.
        logits: Whether the scores are on a log scale.
        rating_scale: The lowest, mean and highest rating, if the scores are predicted ratings.

    Example:
        >>> Embedding(Layers((Layer(inputs),)), outputs)
    """

    encoder: Encoder
    item_vectors: Floats
    bias: Floats | None = None
    logits: bool = False
    rating_scale: tuple[float, float, float] | None = None
    index: Index | None = None
    uses_blas = True

    @property
    def linear(self) -> bool:
        encoder = self.encoder
        return (
            isinstance(encoder, Layers)
            and not (encoder.unit_length or encoder.centre or encoder.user_vectors is not None)
            and self.bias is None
            and all(each.bias is None and each.activation == "identity" for each in encoder.layers)
        )

    def covers(self, n_items: int) -> bool:
        return len(self.item_vectors) == n_items

    def scores(self, request: Request) -> Floats:
        return self._decode(self.encoder.encode(request), slice(None))

    def scores_of(self, request: Request, items: Indices) -> Floats:
        return self._decode(self.encoder.encode(request), items)

    def score_pairs(self, request: Request, candidates: CSR) -> Floats:
        if len(candidates.indices) * PAIR_COST > candidates.n_rows * candidates.width:
            return super().score_pairs(request, candidates)
        return self._products(request, candidates.row_numbers(), candidates.indices)

    def best(self, request: Request, trend: Scales | None, keys: Longs) -> bool:
        if request.bonus.width and len(request.bonus.without(request.blocked).indices):
            return super().best(request, trend, keys)
        vectors, start = self.encoder.encode(request), 0
        if (
            self.index is not None
            and self.index.usable
            and self._shortlisted(self.index, vectors, request, trend, keys)
        ):
            start = self.index.items  # any items after those were added later
        width = SCORES_PER_TILE // len(vectors)
        for first in range(start, len(self.item_vectors), width):
            items = slice(first, first + width)
            scores = self._decode(vectors, items)
            if trend is not None:
                self.apply_trend(scores, trend.take(items))
            if not top_of_dense(scores, first, request.blocked, request.allowed, keys):
                return False
        return True

    def _shortlisted(
        self, index: Index, vectors: Floats, request: Request, trend: Scales | None, keys: Longs
    ) -> bool:
        """Fill `keys` from the exact scores of a shortlist; False if that is not worth it."""
        queries = np.column_stack((vectors, np.ones(len(vectors), np.float32)))
        k, blocked = keys.shape[1], request.blocked
        if (
            SHORTLIST * k + blocked.lengths.max() > index.items // 4
            or not np.isfinite(queries).all()
        ):
            return False
        for row, items in index.shortlists(queries, SHORTLIST * k, request):
            scores = self._decode(vectors[row : row + 1], items)
            if trend is not None:
                self.apply_trend(scores, trend.take(items))
            if not top_of_few(scores[0], items, keys[row]):
                return False
        return True

    def folded_vectors(self, items: Array, trend: Scales | None) -> Floats:
        """Item vectors that hold the trend, and the bias as a last number, for a user's of 1."""
        vectors = np.pad(self.item_vectors[items], ((0, 0), (0, 1)))
        vectors[:, -1] = 0 if self.bias is None else self.bias[items]
        if trend is not None and self.logits:
            vectors[:, -1] += np.log(trend.positive[items])
        elif trend is not None:
            vectors *= trend.positive[items, None]
        return vectors

    def ratings(self, request: Request, rows: Indices, items: Indices, unplaced: Floats) -> Floats:
        """The predicted rating of each of `items` for its row. The item -1 gets `unplaced`."""
        assert self.rating_scale is not None
        lowest, _, highest = self.rating_scale
        return np.where(
            items >= 0, self._products(request, rows, items).clip(lowest, highest), unplaced
        )

    def _products(self, request: Request, rows: Indices, items: Indices) -> Floats:
        vectors = self.encoder.encode(request)
        predicted = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), PAIRS_AT_ONCE):
            some = slice(start, start + PAIRS_AT_ONCE)
            predicted[some] = np.einsum(
                "pf,pf->p", vectors[rows[some]], self.item_vectors[items[some]]
            )
        predicted += 0 if self.bias is None else self.bias[items]
        return predicted

    def rows_at_once(self, items: int) -> int:
        return max(1, 16 * SCORES_PER_TILE // items)

    def for_similar_items(self) -> Scorer:
        return self._cosine

    @cached_property
    def _cosine(self) -> Scorer:
        directions = at_unit_length(self.item_vectors)
        return Embedding(Layers((Layer(directions),)), directions)

    def _decode(self, vectors: Floats, items: slice | Indices) -> Floats:
        scores = vectors @ self.item_vectors[items].T
        if self.bias is not None:
            scores += self.bias[items]
        return scores
