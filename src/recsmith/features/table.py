"""All the feature columns of a table together."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recsmith.arrays import Array, Floats, Mask
from recsmith.data.catalogue import Catalogue
from recsmith.data.ids import Ids
from recsmith.errors import DataError
from recsmith.features.columns import Numbers, Terms, Vectors
from recsmith.kernels.csr import CSR
from recsmith.runtime.options import Run


class Encoded(NamedTuple):
    """A row for each item or user, of unit length over both parts, or zeros if all are gaps."""

    sparse: CSR
    dense: Floats

    @property
    def known(self) -> Mask:
        return np.asarray((self.sparse.lengths > 0) | self.dense.any(axis=1))

    def take(self, rows: Array) -> "Encoded":
        return Encoded(self.sparse.take(rows), self.dense[rows])

    def stacked(self, other: "Encoded") -> "Encoded":
        return Encoded(
            CSR.stacked([self.sparse, other.sparse]), np.vstack((self.dense, other.dense))
        )


@dataclass(frozen=True, eq=False)
class Features:
    """Encodes all feature columns of a table. Each filled column of a row has the same weight."""

    columns: tuple[Terms | Numbers | Vectors, ...]

    @staticmethod
    def learn(table: Catalogue | None, ids: Ids, role: str, run: Run) -> "Features":
        """Fit an encoder for each column on the rows of `ids`. `role` is "item" or "user"."""
        if table is None or not table.kinds:
            raise DataError(
                f"There are no features of {role}s; give a table of them with --{role}s."
            )
        rows = table.attributes_of(ids)
        return Features(
            tuple(
                _learn(rows[n], n, kind, table.models.get(kind), run)
                for n, kind in table.kinds.items()
            )
        )

    def encode(self, table: Catalogue | None, ids: Ids, run: Run) -> Encoded:
        """Encode the rows of `ids`. A column that the table lacks counts as missing values."""
        blocks: list[CSR | Floats] = []
        for each in self.columns:
            cells = cells_of(table, ids, each.column)
            blocks.append(
                each.encode(cells, run) if isinstance(each, Vectors) else each.encode(cells)
            )
        sparse = CSR.side_by_side([b for b in blocks if isinstance(b, CSR)], len(ids))
        dense = np.hstack(
            [np.empty((len(ids), 0), np.float32), *(b for b in blocks if not isinstance(b, CSR))]
        )
        squares = sparse.row_sums(2) + np.einsum("ij,ij->i", dense, dense)
        scale = np.where(squares > 0, squares, 1).astype(np.float32) ** -0.5
        return Encoded(sparse.scale_rows(scale), dense * scale[:, None])


def cells_of(table: Catalogue | None, ids: Ids, column: str) -> pa.ChunkedArray:
    """A cell for each of `ids`. Where the table has no such row or column, it is a gap."""
    if table is None or column not in table.attributes.column_names:
        return pa.chunked_array([pa.nulls(len(ids), pa.large_string())])
    return replace(table, attributes=table.attributes.select([column])).attributes_of(ids)[column]


def _learn(
    cells: pa.ChunkedArray, column: str, kind: str, model: str | None, run: Run
) -> Terms | Numbers | Vectors:
    if kind == "number":
        return Numbers.learn(cells, column)
    if kind == "vector" or model is not None:
        return Vectors.learn(cells, column, kind, model, run)
    return Terms.learn(cells, column, kind)
