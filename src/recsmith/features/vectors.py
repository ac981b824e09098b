"""Dense features: ready-made vectors, and those of a pretrained model."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.arrays import Floats, Mask, at_unit_length
from recsmith.errors import DataError
from recsmith.features.pretrained import embedded
from recsmith.runtime.options import Run


@dataclass(frozen=True, eq=False)
class Directions:
    """Vectors less their mean, at unit length. A gap is all zeros."""

    column: str
    kind: str
    model: str | None
    mean: Floats

    @staticmethod
    def learn(
        cells: pa.ChunkedArray, column: str, kind: str, model: str | None, run: Run
    ) -> "Directions":
        _, vectors = _vectors(cells, column, kind, model, run)
        return Directions(column, kind, model, vectors.sum(axis=0) / max(len(vectors), 1))

    def encode(self, cells: pa.ChunkedArray, run: Run) -> Floats:
        there, vectors = _vectors(cells, self.column, self.kind, self.model, run)
        encoded = np.zeros((len(cells), len(self.mean)), np.float32)
        if len(vectors) and len(self.mean):
            if vectors.shape[1] != len(self.mean):
                raise _uneven(self.column, len(self.mean), vectors.shape[1])
            encoded[there] = at_unit_length(vectors - self.mean)
        return encoded


def _vectors(
    cells: pa.ChunkedArray, column: str, kind: str, model: str | None, run: Run
) -> tuple[Mask, Floats]:
    """Which cells are filled, and their vectors."""
    there, filled = np.asarray(cells.is_valid()), cells.drop_null().combine_chunks()
    if len(filled) == 0:
        return there, np.zeros((0, 0), np.float32)
    if model is not None:
        return there, embedded(filled.cast(pa.large_string()).to_pylist(), kind, model, run)
    try:
        if not hasattr(filled.type, "value_field"):
            bare = pc.utf8_trim(filled.cast(pa.large_string()), "[] \t\r\n")
            filled = pc.split_pattern_regex(bare, r"[\s,]+")
        values = np.asarray(filled.flatten().cast(pa.float32(), safe=False))
    except pa.ArrowException as error:
        raise DataError(f"The column {column!r} does not hold vectors ({error}).") from error
    lengths = np.asarray(pc.list_value_length(filled))
    if lengths[lengths > 0].min(initial=lengths.max()) != lengths.max():
        raise _uneven(column, lengths[lengths > 0].min(), lengths.max())
    if not np.isfinite(values).all():
        raise DataError(
            f"Some vectors in {column!r} hold NaN or infinity; leave those cells empty."
        )
    there = there.copy()
    there[there] = lengths > 0
    return there, values.reshape(np.count_nonzero(lengths), lengths.max())


def _uneven(column: str, one: int, other: int) -> DataError:
    return DataError(
        f"The vectors in {column!r} have {one} and {other} numbers; give all one length."
    )
