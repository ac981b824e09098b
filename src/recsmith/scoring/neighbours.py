"""Finding the rows of a matrix that are most like a given row, and scoring through them."""

from dataclasses import dataclass, replace

import numpy as np

from recsmith.arrays import Array, Floats
from recsmith.kernels.csr import CSR
from recsmith.kernels.neighbours import Divisor, strongest
from recsmith.runtime.executor import Executor
from recsmith.scoring.linear import SparseWeights
from recsmith.scoring.scorer import Request

BM25_SATURATION = 1.2
BM25_LENGTH_SHARE = 0.75


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The indexed rows, held by column. With g the inner product and s the squared length:

    cosine  = g / (s_query ^ (1 - asymmetry) * s_neighbour ^ asymmetry + shrink)
    jaccard = g / (s_query + s_neighbour - g + shrink)
    """

    columns: CSR
    sizes: Floats  # each indexed row's part of the divisor
    k: int
    jaccard: bool = False
    asymmetry: float = 0.5
    shrink: float = 0.0
    rarity: Floats | None = None  # of each column, for TF-IDF and BM25
    mean_length: float | None = None  # of a row, for BM25

    @staticmethod
    def among(
        rows: CSR,
        columns: CSR,
        k: int,
        discount: str = "none",
        *,
        jaccard: bool = False,
        asymmetry: float = 0.5,
        shrink: float = 0.0,
    ) -> "Neighbours":
        """Index `rows`, which `columns` holds transposed."""
        index = Neighbours(columns, np.empty(0, np.float32), k, jaccard, asymmetry, shrink)
        if discount != "none":
            rarity = np.log1p(rows.n_rows / np.maximum(columns.lengths, 1)).astype(np.float32)
            mean_length = float(rows.row_sums().mean()) if discount == "bm25" else None
            index = replace(index, rarity=rarity, mean_length=mean_length)
            rows = index._discounted(rows)
            columns = rows.transposed()
        sizes = index._sizes(rows, asymmetry)
        return replace(index, columns=columns, sizes=sizes)

    def nearest(self, queries: CSR, executor: Executor, skip: Array | None = None) -> CSR:
        """Similarities to the k nearest. Query i leaves out row `skip[i]`: row i, unless given."""
        queries = self._discounted(queries)
        own = self._sizes(queries, 1 - self.asymmetry)
        divisor = Divisor(own, self.sizes, float(self.shrink), self.jaccard)
        return strongest(queries, self.columns, self.k, divisor, executor, skip)

    def _sizes(self, rows: CSR, power: float) -> Floats:
        squares = np.maximum(rows.row_sums(2), 1e-30)
        return (squares if self.jaccard else squares**power).astype(np.float32)

    def _discounted(self, rows: CSR) -> CSR:
        if self.mean_length is not None:
            relative = np.repeat(rows.row_sums() / self.mean_length, rows.lengths)
            damping = BM25_SATURATION * (1 - BM25_LENGTH_SHARE + BM25_LENGTH_SHARE * relative)
            rows = rows.with_values(rows.values * (BM25_SATURATION + 1) / (rows.values + damping))
        return rows if self.rarity is None else rows.scale_columns(self.rarity)


@dataclass(frozen=True, eq=False)
class ThroughNeighbours(SparseWeights):
    """The sum of the nearest users' rows, each times its similarity. `weights` holds those rows."""

    neighbours: Neighbours
    relates_items = linear = False

    def covers(self, n_items: int) -> bool:
        return self.weights.width == n_items

    def inputs(self, request: Request) -> CSR:
        return self.neighbours.nearest(request.matrix, request.executor.local(), skip=request.users)


@dataclass(frozen=True, eq=False)
class CosineOfUsers(SparseWeights):
    """How alike two items are by who has them. `weights` has a row for each user."""

    by_item: CSR

    @staticmethod
    def of(by_user: CSR, by_item: CSR) -> "CosineOfUsers":
        scale = np.maximum(by_item.lengths, 1) ** -0.5
        return CosineOfUsers(by_user.scale_columns(scale), by_item.scale_rows(scale))

    def inputs(self, request: Request) -> CSR:
        return request.matrix.times(self.by_item)
