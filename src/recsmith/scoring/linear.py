"""Scores that are `history @ W`. Rows of W are input items."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsmith.arrays import Array, Doubles, Floats, Indices, Longs
from recsmith.kernels.csr import CSR
from recsmith.kernels.pairs import product_at
from recsmith.kernels.products import add_product, times_dense, times_sparse
from recsmith.kernels.topk import Scales, top_of_product
from recsmith.scoring.scorer import NO_MATRIX, Request, Scorer

NO_TREND = Scales(np.empty(0, np.float32), np.empty(0, np.float32))
# A product with all the item vectors pays only for this many scores at once.
SCORES_PER_PRODUCT = 1 << 23


@dataclass(frozen=True, eq=False)
class DenseWeights(Scorer):
    """Scores that are `history @ weights + bias`.

    Args:
        weights: Items x items, with a row for each item of a history.
        bias: One number for each item.
        logits: Whether the scores are on a log scale.

    Example:
        >>> rs.Fitted(rs.DenseWeights(weights))
    """

    weights: Floats
    bias: Floats | None = None
    logits: bool = False
    linear = True

    def __post_init__(self) -> None:
        # Any other layout would be copied for every request.
        weights = np.asarray(self.weights).astype(np.float32, "C", "same_kind", copy=False)
        object.__setattr__(self, "weights", weights)

    def covers(self, n_items: int) -> bool:
        return self.weights.shape == (n_items, n_items)

    def scores(self, request: Request) -> Floats:
        scores = times_dense(request.matrix, self.weights)
        if self.bias is not None:
            scores += self.bias
        return scores

    def scores_of(self, request: Request, items: Indices) -> Floats:
        rows, sources = _among_own_items(request.matrix)
        scores = times_dense(rows, self.weights[np.ix_(sources, items)])
        return scores if self.bias is None else scores + self.bias[items]

    def for_similar_items(self) -> Scorer:
        return DenseWeights(self.weights)


@dataclass(frozen=True, eq=False)
class SparseWeights(Scorer):
    """Scores that are `history @ weights`, where most weights are 0.

    Args:
        weights: Items x items, with a row for each item of a history, as `CSR` or from SciPy.

    Example:
        >>> rs.Fitted(rs.SparseWeights(x.to_scipy().T @ x.to_scipy()))
    """

    weights: CSR
    linear = True

    def __post_init__(self) -> None:
        if to_coo := getattr(self.weights, "tocoo", None):
            given = to_coo()
            weights = CSR.from_pairs(given.row, given.col, given.shape, given.data, add=True)
            object.__setattr__(self, "weights", weights)

    def covers(self, n_items: int) -> bool:
        return self.weights.shape == (n_items, n_items)

    def inputs(self, request: Request) -> CSR:
        """What multiplies the weights."""
        return request.matrix

    def scores(self, request: Request) -> Floats:
        return times_sparse(self.inputs(request), self.weights)

    def scores_of(self, request: Request, items: Indices) -> Floats:
        return _some_columns(self.inputs(request), self.weights, items)

    def score_pairs(self, request: Request, candidates: CSR) -> Floats:
        return self.pairs_and_lengths(request._replace(bonus=NO_MATRIX), None, candidates)[0]

    def pairs_and_lengths(
        self, request: Request, trend: Scales | None, candidates: CSR
    ) -> tuple[Floats, Floats]:
        """Of the scores with the bonus and the trend: the candidates', and each row's length."""
        found = (
            np.empty(len(candidates.indices), np.float32),
            np.empty(candidates.n_rows, np.float32),
        )
        product = self.inputs(request), self.weights, request.bonus
        product_at(*product, NO_TREND if trend is None else trend, candidates, *found)
        return found

    def best(self, request: Request, trend: Scales | None, keys: Longs) -> bool:
        product = self.inputs(request), self.weights, request.bonus
        scale = NO_TREND if trend is None else trend
        sums = np.zeros(self.weights.width, np.float32)
        return top_of_product(*product, scale, request.blocked, request.allowed, sums, keys)


@dataclass(frozen=True, eq=False)
class SparseWithBias(Scorer):
    """Scores that are `history @ weights + bias`, where most weights are 0."""

    weights: CSR
    bias: Floats
    linear = True

    def scores(self, request: Request) -> Floats:
        return times_sparse(request.matrix, self.weights) + self.bias

    def scores_of(self, request: Request, items: Indices) -> Floats:
        return _some_columns(request.matrix, self.weights, items) + self.bias[items]


@dataclass(frozen=True, eq=False)
class FactoredWeights(Scorer):
    """W = inputs @ outputs' - diag(own), which is smaller than W where there are few users."""

    inputs: Array  # items x users
    outputs: CSR  # items x users
    scale: Array  # of each column of W
    own: Array
    linear = True

    def scores(self, request: Request) -> Floats:
        histories = request.matrix
        by_user = np.ascontiguousarray(times_dense(histories, self.inputs).T)
        scores = np.multiply(times_dense(self.outputs, by_user).T, self.scale, order="C")
        scores[histories.row_numbers(), histories.indices] -= (
            histories.values * self.own[histories.indices]
        )
        return scores.astype(np.float32, copy=False)

    def scores_of(self, request: Request, items: Indices) -> Floats:
        histories = request.matrix
        outputs = self.outputs.take(items).to_dense() * self.scale[items, None]
        own = (histories.indices[:, None] == items) * self.own[items]
        by_entry = histories._replace(indices=np.arange(len(own), dtype=np.int32))
        scores = times_dense(histories, self.inputs) @ outputs.T - times_dense(by_entry, own)
        return scores.astype(np.float32)

    def rows_at_once(self, items: int) -> int:
        return 32


@dataclass(frozen=True, eq=False)
class FilteredGraph(Scorer):
    """W = D^-b (hop + V diag(a - g w^2) V') D^b, which is never formed.

    V is `vectors`, w is `values` and D is `degrees`.
    """

    hop: CSR
    vectors: Floats
    values: Doubles
    degrees: Doubles
    a: float
    b: float
    g: float
    linear = uses_blas = True

    def scores(self, request: Request) -> Floats:
        inputs = self._inputs(request)
        scores = self._filtered(inputs) @ self.vectors.T
        add_product(inputs, self.hop, scores)
        scores *= self._scale
        return scores

    def scores_of(self, request: Request, items: Indices) -> Floats:
        inputs = self._inputs(request)
        low_rank = self._filtered(inputs) @ self.vectors[items].T
        return np.asarray((low_rank + _some_columns(inputs, self.hop, items)) * self._scale[items])

    def rows_at_once(self, items: int) -> int:
        return max(1, SCORES_PER_PRODUCT // items)

    def _inputs(self, request: Request) -> CSR:
        x = request.matrix
        return x.with_values(x.values / self._scale[x.indices])

    def _filtered(self, inputs: CSR) -> Floats:
        gains = (self.a - self.g * self.values**2).astype(np.float32)
        return np.asarray(times_dense(inputs, self.vectors) * gains)

    @cached_property
    def _scale(self) -> Floats:
        return (self.degrees**self.b).astype(np.float32)


def _some_columns(inputs: CSR, weights: CSR, items: Indices) -> Floats:
    """(inputs @ weights)[:, items]"""
    column = np.full(weights.width, -1, np.int32)
    column[items] = np.arange(len(items))
    inputs, sources = _among_own_items(inputs)
    rows = weights.take(sources)
    rows = rows._replace(indices=column[rows.indices], width=len(items))
    block = rows.select(rows.indices >= 0).to_dense()
    return times_dense(inputs, block)


def _among_own_items(rows: CSR) -> tuple[CSR, Indices]:
    """With only the columns that have an entry, and which those are."""
    is_used = np.zeros(rows.width, bool)
    is_used[rows.indices] = True
    sources, places = np.flatnonzero(is_used).astype(np.int32), np.empty(rows.width, np.int32)
    places[sources] = np.arange(len(sources))
    return rows._replace(indices=places[rows.indices], width=len(sources)), sources
