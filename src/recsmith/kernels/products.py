"""Products of sparse rows that come out dense."""

import numpy as np

from recsmith.arrays import Array, Floats
from recsmith.kernels.csr import CSR
from recsmith.kernels.jit import Pool, kernel, simd_kernel


def lower_gram(x: CSR, pool: Pool, dtype: type[np.floating] = np.float32) -> Array:
    """The lower triangle of X'X, counted straight into one buffer. Rows of X must be sorted."""
    gram = np.zeros((x.width, x.width), dtype)
    columns = x.transposed()
    pool.map(lambda start, stop: _count_pairs(x, columns, gram, start, stop), x.width, 128)
    return gram


def times_dense(rows: CSR, table: Array, out: Array | None = None) -> Array:
    """rows @ table, on the calling thread."""
    if out is None:
        out = np.empty((rows.n_rows, table.shape[1]), table.dtype)
    _sum_rows(rows, table, out)
    return out


def times_dense_in_parallel(
    rows: CSR, table: Array, pool: Pool, dtype: type[np.floating] | None = None
) -> Array:
    """rows @ table, summed in the table's precision and stored as `dtype`."""
    out = np.empty((rows.n_rows, table.shape[1]), dtype or table.dtype)

    def fill(start: int, stop: int) -> None:
        out[start:stop] = times_dense(rows.block(start, stop), table)

    pool.map(fill, rows.n_rows, 512)
    return out


def times_sparse(rows: CSR, table: CSR) -> Floats:
    """rows @ table, on the calling thread."""
    out = np.zeros((rows.n_rows, table.width), np.float32)
    add_product(rows, table, out)
    return out


@simd_kernel
def dots_at(left: Array, right: Array, places: CSR, found: Array) -> None:
    """The entries of `places` in left @ right'."""
    for row in range(len(left)):
        for at in range(places.indptr[row], places.indptr[row + 1]):
            column, found[at] = places.indices[at], 0
            total = found[at]
            for j in range(left.shape[1]):
                total += left[row, j] * right[column, j]
            found[at] = total


@kernel
def add_product(rows: CSR, table: CSR, out: Floats) -> None:
    """out += rows @ table"""
    for row in range(len(out)):
        scatter_row(rows, row, table, out[row])


@kernel
def scatter_row(rows: CSR, row: int, table: CSR, out: Floats) -> None:
    """out += rows[row] @ table"""
    for entry in range(rows.indptr[row], rows.indptr[row + 1]):
        source, weight = rows.indices[entry], rows.values[entry]
        for at in range(np.uint64(table.indptr[source]), np.uint64(table.indptr[source + 1])):
            out[np.uint32(table.indices[at])] += weight * table.values[at]


@kernel
def _count_pairs(x: CSR, columns: CSR, gram: Array, start: int, stop: int) -> None:
    one, sums = np.uint64(1), np.zeros(stop)  # float32 would lose small weights among many
    for item in range(start, stop):
        for entry in range(columns.indptr[item], columns.indptr[item + 1]):
            weight = np.float64(columns.values[entry])
            at = np.uint64(x.indptr[columns.indices[entry]])
            while x.indices[at] < item:  # the user has `item`, so this stops within their row
                sums[np.uint32(x.indices[at])] += weight * x.values[at]
                at += one
            sums[item] += weight * weight
        row = gram[item]
        for other in range(item + 1):
            row[other], sums[other] = sums[other], 0


@kernel
def _sum_rows(rows: CSR, table: Array, out: Array) -> None:
    indices, values, width = rows.indices, rows.values, table.shape[1]
    for row in range(len(out)):
        sums = out[row]
        for j in range(width):
            sums[j] = 0
        at, stop = rows.indptr[row], rows.indptr[row + 1]
        while at + 4 <= stop:  # four rows a pass: a quarter of the stores, and four streams
            a, b, c, d = indices[at], indices[at + 1], indices[at + 2], indices[at + 3]
            p, q, r, s = values[at], values[at + 1], values[at + 2], values[at + 3]
            for j in range(width):
                sums[j] += p * table[a, j] + q * table[b, j] + (r * table[c, j] + s * table[d, j])
            at += 4
        for rest in range(at, stop):
            a, p = indices[rest], values[rest]
            for j in range(width):
                sums[j] += p * table[a, j]
