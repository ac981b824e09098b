"""Scores from the likeness of items' features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsmith.arrays import Floats, Longs, Mask
from recsmith.data.catalogue import Catalogue
from recsmith.data.ids import Ids
from recsmith.features.table import Encoded, Features
from recsmith.kernels.csr import CSR
from recsmith.kernels.products import times_dense, times_sparse
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import Run
from recsmith.scoring.linear import SparseWeights
from recsmith.scoring.ranker import top
from recsmith.scoring.scorer import EVERYTHING, Changes, Request, Scorer


@dataclass(frozen=True, eq=False)
class Cosines(Scorer):
    """The sum of the cosines of a history's items with each item: history @ F @ F'."""

    encoded: Encoded
    uses_blas = True

    def scores(self, request: Request) -> Floats:
        own, dense = self.encoded.sparse, self.encoded.dense
        histories = request.matrix
        terms = own.take(histories.indices).scale_rows(histories.values)
        scores = times_sparse(terms._replace(indptr=terms.indptr[histories.indptr]), self._by_term)
        if dense.size:
            scores += times_dense(histories, dense) @ dense.T
        return scores

    def rows_at_once(self, items: int) -> int:
        return 64 if self.encoded.dense.size else super().rows_at_once(items)

    @cached_property
    def _by_term(self) -> CSR:
        return self.encoded.sparse.transposed()


@dataclass(frozen=True, eq=False)
class ContentNeighbours(SparseWeights):
    """Each item votes for the k whose features are nearest, with their cosine."""

    features: Features
    encoded: Encoded
    k: int

    @staticmethod
    def of(features: Features, encoded: Encoded, k: int, executor: Executor) -> "ContentNeighbours":
        return ContentNeighbours(
            nearest_by_content(encoded, np.arange(len(encoded.dense)), k, executor),
            features,
            encoded,
            k,
        )

    def with_items(self, table: Catalogue, new: Ids, run: Run) -> "ContentNeighbours":
        """Only cosines with the new items are computed, and the result is that of a new fit."""
        encoded = self.encoded.stacked(self.features.encode(table, new, run))
        old = self.weights.n_rows
        items = len(encoded.dense)
        weights, cosines = self.weights.resized(items), Cosines(encoded)
        for _, piece in Request.of_items(np.arange(old, items), items).pieces(64):
            towards = CSR.from_dense(np.maximum(cosines.scores(piece)[:, :old].T, 0))
            moved = towards._replace(indices=piece.matrix.indices[towards.indices], width=items)
            weights = _strongest(weights, moved, self.k)
        added = nearest_by_content(
            encoded, np.arange(old, items), self.k, Executor.with_threads(run.threads)
        )
        return ContentNeighbours(CSR.stacked([weights, added]), self.features, encoded, self.k)

    def with_changes(self, changes: Changes) -> "ContentNeighbours":
        if changes.role != "item":
            return self
        rows = np.arange(self.weights.n_rows)
        rows[changes.positions] = len(rows) + np.arange(len(changes.ids))
        changed = self.features.encode(changes.table, changes.ids, changes.run)
        encoded, executor = (
            self.encoded.stacked(changed),
            Executor.with_threads(changes.run.threads),
        )
        return ContentNeighbours.of(self.features, encoded.take(rows), self.k, executor)


def nearest_by_content(
    encoded: Encoded, items: Longs, k: int, executor: Executor, among: Mask = EVERYTHING
) -> CSR:
    """The cosines of each of `items` with its k nearest, best first."""
    width = len(encoded.dense)
    request = Request.of_items(items, width, executor)._replace(allowed=among)
    found, cosines = top(Cosines(encoded), request, k)
    related = (found >= 0) & (cosines > 0)
    return CSR.from_lengths(related.sum(axis=1), found[related], cosines[related], width)


def _strongest(first: CSR, second: CSR, k: int) -> CSR:
    """Each row's k largest entries of both."""
    rows, items, values = (
        np.concatenate(pair)
        for pair in zip(
            *((r.row_numbers(), r.indices, r.values) for r in (first, second)), strict=True
        )
    )
    order, lengths = np.lexsort((items, -values, rows)), first.lengths + second.lengths
    kept = order[np.arange(len(order)) - np.repeat(np.cumsum(lengths) - lengths, lengths) < k]
    return CSR.from_lengths(np.minimum(lengths, k), items[kept], values[kept], first.width)
