"""The user's own IDs, and the positions by which everything else knows them."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from recsmith.arrays import Array, Indices
from recsmith.data.taking import FEW, listed, taken


def id_text(value: object) -> str:
    """The text that identifies an ID: 7, 7.0 and "7" are one, and "007" is another."""
    if isinstance(value, str):
        return value
    if isinstance(value, (int, Integral)) or (isinstance(value, Real) and value % 1 == 0):
        return str(int(value))  # type: ignore[arg-type]
    if isinstance(value, Decimal):
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value.hex()
    return str(value)


@dataclass(frozen=True, eq=False)
class Ids:
    """Distinct IDs, as integers or text, in the order of a hash of their text.

    That order does not depend on the order of rows or on what the IDs mean, so a position is a
    fair way to break ties, and an ID is found by bisection with no index to build on loading.
    IDs that were appended stand out of that order; `sorter` then lists the positions in it.
    """

    values: pa.Array
    hashes: Array
    sorter: Array | None = None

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

    def listed(self, positions: Array) -> list[Any]:
        """The IDs at `positions`, as plain values."""
        return listed(self.values, positions)

    def subset(self, positions: Array) -> "Ids":
        """`positions` must be ascending."""
        hashes = self.hashes[positions]
        sorter = None if self.sorter is None else np.argsort(hashes)
        return Ids(self.values.take(positions), hashes, sorter)

    def extended(self, other: "Ids") -> "Ids":
        """With the new ones among `other` appended, so that every position stays as it is."""
        new = np.flatnonzero(self.locate(other) < 0)
        if len(new) == 0:
            return self
        values = pa.concat_arrays(_alike(self.values, other.values.take(new)))
        hashes = np.concatenate((self.hashes, other.hashes[new]))
        return Ids(values, hashes, np.argsort(hashes))

    def union(self, other: "Ids") -> "Ids":
        both = self.extended(other)
        if both.sorter is None:
            return both
        return Ids(both.values.take(both.sorter), both.hashes[both.sorter])

    def labels(self, positions: Array) -> Any:
        """The IDs at `positions`, as a column for a data frame."""
        if self._integers is not None:
            return self._integers[positions]
        from recsmith.data.frames import text_column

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
        import pyarrow.compute as pc

        digits = pc.if_else(pc.utf8_is_digit(self.values), pc.utf8_length(self.values), 2**31)
        table = pa.table({"digits": digits, "text": self.values})
        keys = [("digits", "ascending"), ("text", "ascending")]
        return np.asarray(pc.sort_indices(table, sort_keys=keys), np.int64)

    def _position(self, text: str) -> int:
        wanted = np.uint64(xxh3_64_intdigest(text.encode(errors="replace")))
        for rank in range(self.hashes.searchsorted(wanted, "left", self.sorter), len(self.hashes)):
            at = rank if self.sorter is None else int(self.sorter[rank])
            if self.hashes[at] != wanted:
                break
            if str(self.values[at].as_py()) == text:  # two IDs may share a hash
                return at
        return -1

    def _positions(self, hashes: Array, values: pa.Array) -> Indices:
        if len(self) == 0:
            return np.full(len(hashes), -1, np.int32)
        nearest = np.minimum(self.hashes.searchsorted(hashes, sorter=self.sorter), len(self) - 1)
        nearest = nearest if self.sorter is None else self.sorter[nearest]
        found = np.where(self.hashes[nearest] == hashes, nearest, -1).astype(np.int32)
        here, wanted = _as_text(taken(self.values, nearest)), _as_text(values)
        if not here.equals(wanted):
            import pyarrow.compute as pc

            same = np.asarray(pc.equal(here, wanted))
            for at in np.flatnonzero((found >= 0) & ~same):
                found[at] = self._position(wanted[at].as_py())
        return found

    @cached_property
    def _integers(self) -> Array | None:
        return self.values.to_numpy() if pa.types.is_integer(self.values.type) else None


def _hash(texts: Collection[bytes]) -> Array:
    return np.fromiter(map(xxh3_64_intdigest, texts), np.uint64, len(texts))


def _alike(known: pa.Array, new: pa.Array) -> list[pa.Array]:
    """Both as one type: that of `known`, unless it would respell some of `new`."""
    with suppress(pa.ArrowInvalid):
        if _as_text(cast := new.cast(known.type)).equals(_as_text(new)):
            return [known, cast]
    return [_as_text(known), _as_text(new)]


def _as_text(values: pa.Array) -> pa.Array:
    return values if pa.types.is_large_string(values.type) else values.cast(pa.large_string())
