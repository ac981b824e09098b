"""A light sparse matrix that kernels take as it is."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recsmith.arrays import Array, Doubles, Floats, Indices, Longs, Mask
from recsmith.kernels.jit import kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class CSR(NamedTuple):
    """Compressed sparse rows with fixed types, so that every kernel compiles once.

    Making one costs a microsecond where a SciPy matrix costs fifty, which counts when serving.

    Attributes:
        indptr: Where the entries of each row start, and where the last ones end.
        indices: The column of each entry.
        values: The value of each entry.
        width: The number of columns.

    Example:
        >>> CSR.from_dense(weights).to_scipy()
    """

    indptr: Longs
    indices: Indices
    values: Floats
    width: int

    @staticmethod
    def empty(n_rows: int, width: int) -> "CSR":
        indptr = np.zeros(n_rows + 1, np.int64)
        return CSR(indptr, np.empty(0, np.int32), np.empty(0, np.float32), width)

    @staticmethod
    def from_lengths(lengths: Array, indices: Array, values: Array, width: int) -> "CSR":
        indptr = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=indptr[1:])
        return CSR(indptr, _as(indices, np.int32), _as(values, np.float32), width)

    @staticmethod
    def from_pairs(
        rows: Array,
        columns: Array,
        shape: tuple[int, int],
        values: Array | None = None,
        *,
        add: bool = False,
    ) -> "CSR":
        """Sorted rows with one entry a pair: the largest of its values, or their sum."""
        values = np.ones(len(rows), np.float32) if values is None else _as(values, np.float32)
        return CSR.from_entries(rows, columns, shape, values).merge_repeats(add)

    @staticmethod
    def from_entries(rows: Array, columns: Array, shape: tuple[int, int], values: Floats) -> "CSR":
        """Sorted rows. The entries of one pair stay apart, and in the order given."""
        rows, columns, width = _as(rows, np.int32), _as(columns, np.int32), shape[1]
        if len(rows) * 16 < width:  # few pairs: their time must not grow with the catalogue
            order = columns.argsort(kind="stable")
            return CSR(*_bucket(rows[order], columns[order], values[order], shape[0]), width)
        return CSR(*_bucket(columns, rows, values, width), shape[0]).transposed()

    @staticmethod
    def units(columns: Array, width: int) -> "CSR":
        """A row with a single 1 for each of `columns`."""
        ones = np.ones(len(columns), np.int64)
        return CSR.from_lengths(ones, columns, ones, width)

    @staticmethod
    def from_padded(lengths: Longs, indices: Indices, values: Floats, width: int) -> "CSR":
        """From the first `lengths` entries of each row of two tables, whose memory it takes."""
        flat = indices.reshape(-1), values.reshape(-1)
        size = _close_gaps(lengths, indices.shape[1], *flat)
        return CSR.from_lengths(lengths, flat[0][:size], flat[1][:size], width)

    @staticmethod
    def from_dense(matrix: Array) -> "CSR":
        """The entries that are not 0."""
        present = matrix != 0
        places = np.flatnonzero(present)
        lengths = np.count_nonzero(present, axis=1)
        return CSR.from_lengths(
            lengths, places % matrix.shape[1], matrix.ravel()[places], matrix.shape[1]
        )

    @staticmethod
    def stacked(blocks: Sequence["CSR"]) -> "CSR":
        lengths = np.concatenate([block.lengths for block in blocks])
        indices = np.concatenate([block.indices for block in blocks])
        values = np.concatenate([block.values for block in blocks])
        return CSR.from_lengths(lengths, indices, values, blocks[0].width)

    @staticmethod
    def side_by_side(blocks: Sequence["CSR"], n_rows: int) -> "CSR":
        width = sum(block.width for block in blocks)
        joined, first = CSR.empty(n_rows, width), 0
        for block in blocks:
            joined = joined.union(block._replace(indices=block.indices + np.int32(first)))
            first += block.width
        return joined

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.width

    @property
    def lengths(self) -> Longs:
        return self.indptr[1:] - self.indptr[:-1]

    def row_numbers(self) -> Indices:
        """The row of every entry."""
        return np.repeat(np.arange(self.n_rows, dtype=np.int32), self.lengths)

    def column_counts(self) -> Longs:
        return np.bincount(self.indices, minlength=self.width)

    def column_sums(self, power: float = 1) -> Doubles:
        return np.bincount(self.indices, self.values**power, self.width).astype(np.float64)

    def row_sums(self, power: float = 1) -> Doubles:
        sums, filled = np.zeros(self.n_rows), self.lengths > 0
        sums[filled] = np.add.reduceat(
            self.values**power, self.indptr[:-1][filled], dtype=np.float64
        )
        return sums

    def row_maxima(self) -> Floats:
        """0 for an empty row."""
        maxima, filled = np.zeros(self.n_rows, np.float32), self.lengths > 0
        maxima[filled] = np.maximum.reduceat(self.values, self.indptr[:-1][filled])
        return maxima

    def block(self, start: int, stop: int) -> "CSR":
        """A view of consecutive rows."""
        first, last = self.indptr[start], self.indptr[stop]
        indptr = self.indptr[start : stop + 1] - first
        return CSR(indptr, self.indices[first:last], self.values[first:last], self.width)

    def take(self, rows: Array) -> "CSR":
        """The given rows, which may be a view; -1 gives an empty one."""
        if len(rows) == 1 and (row := int(rows[0])) >= 0:
            return self.block(row, row + 1)
        if len(self.indices) == 0:
            return CSR(np.zeros(len(rows) + 1, np.int64), self.indices, self.values, self.width)
        return CSR(*_take(self, _as(rows, np.int32)), self.width)

    def transposed(self) -> "CSR":
        by_column = _bucket(self.indices, self.row_numbers(), self.values, self.width)
        return CSR(*by_column, self.n_rows)

    def times(self, other: "CSR") -> "CSR":
        """self @ other, where that has few entries."""
        terms = other.take(self.indices).scale_rows(self.values)
        rows = np.repeat(self.row_numbers(), terms.lengths)
        shape = self.n_rows, other.width
        return CSR.from_pairs(rows, terms.indices, shape, terms.values, add=True)

    def with_values(self, values: Array) -> "CSR":
        return self._replace(values=_as(values, np.float32))

    def scale_rows(self, factors: Array) -> "CSR":
        return self.with_values(self.values * np.repeat(_as(factors, np.float32), self.lengths))

    def at_unit_length(self) -> "CSR":
        squares = self.row_sums(2)
        return self.scale_rows(np.where(squares > 0, squares, 1) ** -0.5)

    def scale_columns(self, factors: Array) -> "CSR":
        return self.with_values(self.values * _as(factors, np.float32)[self.indices])

    def select(self, keep: Mask) -> "CSR":
        """The same shape with only the entries that `keep` marks."""
        return CSR(*_select(self, _as(keep, np.bool_)), self.width)

    def without(self, other: "CSR") -> "CSR":
        """Less the entries that `other`, whose rows must be sorted, has too."""
        return self.select(other.find(self.row_numbers(), self.indices) < 0)

    def resized(self, width: int) -> "CSR":
        """With empty columns added, or the last ones cut off."""
        rows = self if width >= self.width else self.select(self.indices < width)
        return rows._replace(width=width)

    def union(self, other: "CSR", add: bool = False) -> "CSR":
        """The entries of both. Where both have one, the larger value, or their sum."""
        if len(other.indices) == 0:
            return self
        return CSR(*_interleave(self, other), self.width).merge_repeats(add)

    def merge_repeats(self, add: bool) -> "CSR":
        """One entry a pair of sorted rows: the largest, or their sum. It overwrites its arrays."""
        size = _merge_repeats(self.indptr, self.indices, self.values, add)
        return CSR(self.indptr, self.indices[:size], self.values[:size], self.width)

    def find(self, rows: Array, columns: Array) -> Longs:
        """The position of each (row, column) among the entries, or -1. Rows must be sorted."""
        found = np.empty(len(rows), np.int64)
        _find(self.indptr, self.indices, _as(rows, np.int32), _as(columns, np.int32), found)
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


Parts = tuple[Longs, Indices, Floats]


def _entries(size: int) -> tuple[Indices, Floats]:
    return np.empty(size, np.int32), np.empty(size, np.float32)


def _bucket(keys: Indices, others: Indices, values: Floats, n: int) -> Parts:
    """A stable counting sort by key."""
    cursor, entries = np.zeros(n + 2, np.int64), _entries(len(keys))
    _fill_bucket(keys, others, values, cursor, *entries)
    return cursor[:-1], *entries


@kernel
def _fill_bucket(
    keys: Indices, others: Indices, values: Floats, cursor: Longs, indices: Indices, data: Floats
) -> None:
    for key in keys:
        cursor[key + 2] += 1
    for at in range(2, len(cursor)):
        cursor[at] += cursor[at - 1]
    for entry in range(len(keys)):
        slot = np.uint64(cursor[np.uint32(keys[entry] + 1)])
        cursor[np.uint32(keys[entry] + 1)] += 1
        indices[slot], data[slot] = others[entry], values[entry]


@kernel
def _merge_repeats(indptr: Longs, indices: Indices, values: Floats, add: bool) -> int:
    size = start = 0
    total = 0.0  # in float64, so that the order of the terms leaves no trace in float32
    for row in range(len(indptr) - 1):
        for entry in range(start, indptr[row + 1]):
            if entry > start and indices[entry] == indices[size - 1]:
                total += values[entry]
                values[size - 1] = (
                    np.float32(total) if add else max(values[size - 1], values[entry])
                )
            else:
                total = np.float64(values[entry])
                indices[size], values[size] = indices[entry], values[entry]
                size += 1
        start, indptr[row + 1] = indptr[row + 1], size
    return size


def _interleave(a: Any, b: Any) -> Parts:
    """Each pair of sorted rows of two `CSR` as one sorted row."""
    parts = a.indptr + b.indptr, *_entries(len(a.indices) + len(b.indices))
    _fill_interleave(a, b, *parts)
    return parts


@kernel
def _fill_interleave(a: Any, b: Any, indptr: Longs, indices: Indices, values: Floats) -> None:
    i = j = 0
    for row in range(1, len(indptr)):
        for at in range(indptr[row - 1], indptr[row]):
            if j == b.indptr[row] or (i < a.indptr[row] and a.indices[i] <= b.indices[j]):
                indices[at], values[at] = a.indices[i], a.values[i]
                i += 1
            else:
                indices[at], values[at] = b.indices[j], b.values[j]
                j += 1


def _select(rows: Any, keep: Mask) -> Parts:
    starts = np.zeros(len(rows.indptr), np.int64)
    columns, data = _entries(int(np.count_nonzero(keep)) + 1)
    _fill_select(rows.indptr, rows.indices, rows.values, keep, starts, columns, data)
    return starts, columns[:-1], data[:-1]


@kernel
def _fill_select(
    indptr: Longs,
    indices: Indices,
    values: Floats,
    keep: Mask,
    starts: Longs,
    columns: Indices,
    data: Floats,
) -> None:
    size = np.uint64(0)  # every entry is written, and only a kept one moves on
    for row in range(1, len(indptr)):
        for at in range(np.uint64(indptr[row - 1]), np.uint64(indptr[row])):
            columns[size], data[size] = indices[at], values[at]
            size += np.uint64(keep[at])
        starts[row] = size


def _take(source: Any, rows: Indices) -> Parts:
    starts = np.zeros(len(rows) + 1, np.int64)
    parts = starts, *_entries(_add_up_lengths(source.indptr, rows, starts))
    _fill_take(source.indptr, source.indices, source.values, rows, *parts)
    return parts


@kernel
def _add_up_lengths(indptr: Longs, rows: Indices, starts: Longs) -> int:
    for at, row in enumerate(rows):
        starts[at + 1] = starts[at] + (indptr[row + 1] - indptr[row] if row >= 0 else 0)
    return int(starts[-1])


@kernel
def _fill_take(
    indptr: Longs,
    indices: Indices,
    values: Floats,
    rows: Indices,
    starts: Longs,
    columns: Indices,
    data: Floats,
) -> None:
    for at, row in enumerate(rows):
        for offset in range(starts[at + 1] - starts[at]):
            source, target = np.uint64(indptr[row] + offset), np.uint64(starts[at] + offset)
            columns[target], data[target] = indices[source], values[source]


@kernel
def _find(indptr: Longs, indices: Indices, rows: Indices, columns: Indices, found: Longs) -> None:
    for at, row in enumerate(rows):
        found[at] = -1
        if row < 0 or indptr[row] == indptr[row + 1]:
            continue
        low, size = indptr[row], indptr[row + 1] - indptr[row]
        while size > 1:
            low += (indices[low + size // 2] <= columns[at]) * (size // 2)
            size -= size // 2
        if indices[low] == columns[at]:
            found[at] = low


@kernel
def _close_gaps(lengths: Longs, k: int, indices: Indices, values: Floats) -> int:
    size = 0
    for row in range(len(lengths)):
        for offset in range(lengths[row]):
            source, target = np.uint64(row * k + offset), np.uint64(size + offset)
            indices[target], values[target] = indices[source], values[source]
        size += lengths[row]
    return size
