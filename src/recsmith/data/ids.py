"""The user's own IDs, and the positions by which everything else knows them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from recsmith.arrays import Array, Indices
from recsmith.data.frames import text_column

FEW = 24  # IDs, for which a loop is quicker than setting up Arrow


def id_text(value: object) -> str:
    """The text that identifies an ID: 7, 7.0 and "7" are one, and "007" is another."""
    if isinstance(value, str):
        return value
    if isinstance(value, Integral) or (isinstance(value, Real) and value % 1 == 0):
        return str(int(value))  # type: ignore[call-overload]
    return str(value)


@dataclass(frozen=True, eq=False)
class Ids:
    """Distinct IDs, as integers or text, in the order of a hash of their text.

    That order does not depend on the order of rows or on what the IDs mean, so a position is a
    fair way to break ties, and an ID is found by bisection with no index to build on loading.
    """

    values: pa.Array
    hashes: Array

    @staticmethod
    def of(distinct: pa.Array) -> tuple["Ids", Indices]:
        """Also returns the position that each of `distinct` took."""
        hashes = _hash(_as_text(distinct).view(pa.large_binary()).to_numpy(zero_copy_only=False))
        order = np.argsort(hashes)
        positions = np.empty(len(order), np.int32)
        positions[order] = np.arange(len(order))
        kind = pa.large_string() if not pa.types.is_integer(distinct.type) else distinct.type
        return Ids(distinct.take(order).cast(kind), hashes[order]), positions

    def __len__(self) -> int:
        return len(self.hashes)

    def __contains__(self, value: object) -> bool:
        return bool(self.find([value])[0] >= 0)

    def __repr__(self) -> str:
        return f"Ids({len(self):,} of {self.values.type})"

    def to_list(self) -> list[Any]:
        return list(self.values.to_pylist())

    def subset(self, positions: Array) -> "Ids":
        """`positions` must be ascending."""
        return Ids(self.values.take(positions), self.hashes[positions])

    def union(self, other: "Ids") -> "Ids":
        new = other.values.filter(self.locate(other) < 0)
        if len(new) == 0:
            return self
        parts = [self.values, new]
        return Ids.of(
            pa.concat_arrays(parts if new.type == parts[0].type else map(_as_text, parts))
        )[0]

    def labels(self, positions: Array) -> Any:
        """The IDs at `positions`, as a column for a data frame."""
        if self._integers is not None:
            return self._integers[positions]
        return text_column(self.values, positions)

    def find(self, values: Iterable[object]) -> Indices:
        """The position of each ID, or -1."""
        texts = [id_text(value) for value in values]
        if len(texts) <= FEW:
            return np.array([self._position(text) for text in texts], np.int32)
        return self._positions(
            _hash([text.encode() for text in texts]), pa.array(texts, pa.large_string())
        )

    def locate(self, other: "Ids") -> Indices:
        """The position here of each of the IDs of `other`, or -1."""
        return self._positions(other.hashes, other.values)

    def natural_order(self) -> Array:
        """Positions in the order in which people sort IDs: 2 before 10."""
        if self._integers is not None:
            return np.argsort(self._integers)
        digits = pc.if_else(pc.utf8_is_digit(self.values), pc.utf8_length(self.values), 2**31)
        table = pa.table({"digits": digits, "text": self.values})
        keys = [("digits", "ascending"), ("text", "ascending")]
        return np.asarray(pc.sort_indices(table, sort_keys=keys), np.int64)

    def _position(self, text: str) -> int:
        wanted = np.uint64(xxh3_64_intdigest(text.encode(errors="replace")))
        at = int(self.hashes.searchsorted(wanted))
        while at < len(self.hashes) and self.hashes[at] == wanted:  # two IDs may share a hash
            if str(self.values[at].as_py()) == text:
                return at
            at += 1
        return -1

    def _positions(self, hashes: Array, values: pa.Array) -> Indices:
        if len(self) == 0:
            return np.full(len(hashes), -1, np.int32)
        nearest = np.minimum(self.hashes.searchsorted(hashes), len(self) - 1)
        found = np.where(self.hashes[nearest] == hashes, nearest, -1).astype(np.int32)
        here, wanted = _as_text(self.values.take(nearest)), _as_text(values)
        if not here.equals(wanted):
            same = np.asarray(pc.equal(here, wanted))
            for at in np.flatnonzero((found >= 0) & ~same):
                found[at] = self._position(wanted[at].as_py())
        return found

    @cached_property
    def _integers(self) -> Array | None:
        return self.values.to_numpy() if pa.types.is_integer(self.values.type) else None


def _hash(texts: Collection[bytes]) -> Array:
    return np.fromiter(map(xxh3_64_intdigest, texts), np.uint64, len(texts))


def _as_text(values: pa.Array) -> pa.Array:
    return values if pa.types.is_large_string(values.type) else values.cast(pa.large_string())
