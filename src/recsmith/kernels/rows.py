"""A light sparse matrix that kernels take as it is."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recsmith.arrays import Array, Doubles, Floats, Indices, Longs, Mask
from recsmith.kernels import csr

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Rows(NamedTuple):
    """Compressed sparse rows with fixed types, so that every kernel compiles once.

    Making one costs a microsecond where a SciPy matrix costs fifty, which counts when serving.
    """

    indptr: Longs
    indices: Indices
    values: Floats
    width: int

    @staticmethod
    def empty(height: int, width: int) -> "Rows":
        indptr = np.zeros(height + 1, np.int64)
        return Rows(indptr, np.empty(0, np.int32), np.empty(0, np.float32), width)

    @staticmethod
    def from_lengths(lengths: Array, indices: Array, values: Array, width: int) -> "Rows":
        indptr = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=indptr[1:])
        return Rows(indptr, _as(indices, np.int32), _as(values, np.float32), width)

    @staticmethod
    def from_pairs(
        rows: Array,
        columns: Array,
        shape: tuple[int, int],
        values: Array | None = None,
        *,
        add: bool = False,
    ) -> "Rows":
        """Sorted rows with one entry a pair: the largest of its values, or their sum."""
        values = np.ones(len(rows), np.float32) if values is None else _as(values, np.float32)
        rows, columns, width = _as(rows, np.int32), _as(columns, np.int32), shape[1]
        if len(rows) * 16 < width:  # few pairs: their time must not grow with the catalogue
            order = np.argsort(columns, kind="stable")
            indptr, indices, values = csr.bucket(
                rows[order], columns[order], values[order], shape[0]
            )
        else:
            by_column = Rows(*csr.bucket(columns, rows, values, width), shape[0])
            indptr, indices, values, _ = by_column.transposed()
        size = csr.merge_repeats(indptr, indices, values, add)
        return Rows(indptr, indices[:size], values[:size], width)

    @staticmethod
    def units(columns: Array, width: int) -> "Rows":
        """A row with a single 1 for each of `columns`."""
        ones = np.ones(len(columns), np.int64)
        return Rows.from_lengths(ones, columns, ones, width)

    @staticmethod
    def from_padded(lengths: Longs, indices: Indices, values: Floats, width: int) -> "Rows":
        """From the first `lengths` entries of each row of two tables, whose memory it takes."""
        flat = indices.reshape(-1), values.reshape(-1)
        size = csr.close_gaps(lengths, indices.shape[1], *flat)
        return Rows.from_lengths(lengths, flat[0][:size], flat[1][:size], width)

    @staticmethod
    def from_dense(matrix: Floats) -> "Rows":
        present = matrix != 0
        places = np.flatnonzero(present)
        lengths = np.count_nonzero(present, axis=1)
        return Rows.from_lengths(
            lengths, places % matrix.shape[1], matrix.ravel()[places], matrix.shape[1]
        )

    @staticmethod
    def stacked(blocks: Sequence["Rows"]) -> "Rows":
        lengths = np.concatenate([block.lengths for block in blocks])
        indices = np.concatenate([block.indices for block in blocks])
        values = np.concatenate([block.values for block in blocks])
        return Rows.from_lengths(lengths, indices, values, blocks[0].width)

    @staticmethod
    def side_by_side(blocks: Sequence["Rows"], height: int) -> "Rows":
        width = sum(block.width for block in blocks)
        joined, first = Rows.empty(height, width), 0
        for block in blocks:
            joined = joined.union(block._replace(indices=block.indices + np.int32(first)))
            first += block.width
        return joined

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def lengths(self) -> Longs:
        return self.indptr[1:] - self.indptr[:-1]

    def row_numbers(self) -> Indices:
        """The row of every entry."""
        return np.repeat(np.arange(self.height, dtype=np.int32), self.lengths)

    def column_counts(self) -> Longs:
        return np.bincount(self.indices, minlength=self.width)

    def column_sums(self, power: float = 1) -> Doubles:
        return np.bincount(self.indices, self.values**power, self.width).astype(np.float64)

    def row_sums(self, power: float = 1) -> Doubles:
        sums, filled = np.zeros(self.height), self.lengths > 0
        sums[filled] = np.add.reduceat(
            self.values**power, self.indptr[:-1][filled], dtype=np.float64
        )
        return sums

    def block(self, start: int, stop: int) -> "Rows":
        """A view of consecutive rows."""
        first, last = self.indptr[start], self.indptr[stop]
        indptr = self.indptr[start : stop + 1] - first
        return Rows(indptr, self.indices[first:last], self.values[first:last], self.width)

    def take(self, rows: Array) -> "Rows":
        """The given rows, which may be a view; -1 gives an empty one."""
        if len(rows) == 1 and (row := int(rows[0])) >= 0:
            return self.block(row, row + 1)
        if len(self.indices) == 0:
            return Rows(np.zeros(len(rows) + 1, np.int64), self.indices, self.values, self.width)
        return Rows(*csr.take(self, _as(rows, np.int32)), self.width)

    def transposed(self) -> "Rows":
        by_column = csr.bucket(self.indices, self.row_numbers(), self.values, self.width)
        return Rows(*by_column, self.height)

    def with_values(self, values: Array) -> "Rows":
        return self._replace(values=_as(values, np.float32))

    def scale_rows(self, factors: Array) -> "Rows":
        return self.with_values(self.values * np.repeat(_as(factors, np.float32), self.lengths))

    def at_unit_length(self) -> "Rows":
        squares = self.row_sums(2)
        return self.scale_rows(np.where(squares > 0, squares, 1) ** -0.5)

    def scale_columns(self, factors: Array) -> "Rows":
        return self.with_values(self.values * _as(factors, np.float32)[self.indices])

    def select(self, keep: Mask) -> "Rows":
        """The same shape with only the entries that `keep` marks."""
        return Rows(*csr.select(self, _as(keep, np.bool_)), self.width)

    def without(self, other: "Rows") -> "Rows":
        """Less the entries that `other`, whose rows must be sorted, has too."""
        return self.select(other.find(self.row_numbers(), self.indices) < 0)

    def resized(self, width: int) -> "Rows":
        """With empty columns added, or the last ones cut off."""
        rows = self if width >= self.width else self.select(self.indices < width)
        return rows._replace(width=width)

    def union(self, other: "Rows", add: bool = False) -> "Rows":
        """The entries of both. Where both have one, the larger value, or their sum."""
        if len(other.indices) == 0:
            return self
        indptr, indices, values = csr.interleave(self, other)
        size = csr.merge_repeats(indptr, indices, values, add)
        return Rows(indptr, indices[:size], values[:size], self.width)

    def find(self, rows: Array, columns: Array) -> Longs:
        """The position of each (row, column) among the entries, or -1. Rows must be sorted."""
        found = np.empty(len(rows), np.int64)
        csr.find(self.indptr, self.indices, _as(rows, np.int32), _as(columns, np.int32), found)
        return found

    def to_dense(self) -> Floats:
        matrix = np.zeros(self.shape, np.float32)
        matrix[self.row_numbers(), self.indices] = self.values
        return matrix

    def to_scipy(self) -> "csr_array[np.float32]":
        from scipy.sparse import csr_array

        indptr = _as(self.indptr, np.int32) if self.indptr[-1] < 2**31 else self.indptr
        return csr_array((self.values, self.indices, indptr), shape=self.shape)


def _as(array: Array, dtype: type[Any]) -> Array:
    array = np.ascontiguousarray(array, dtype)
    # Numba would compile every kernel again for read-only arrays.
    return array if array.flags.writeable else array.copy()
