"""A tree of values as JSON, with each of its arrays in a file of its own."""

import hashlib
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64

from recsmith.errors import StoreError
from recsmith.runtime.files import replacing
from recsmith.store.tags import tag_of

# A file this large is not read through on loading while it is untouched since it was written.
LARGE_BYTES = 8 << 20


class Origin(NamedTuple):
    """The file that an array is mapped from, as it was then."""

    path: Path
    checksum: str
    stamp: list[int]


_ORIGINS: dict[int, Origin] = {}


def origin_of(array: Any) -> Origin | None:
    return _ORIGINS.get(id(array))


class Writer:
    """An array that the tree holds twice is written once.

    A large one that came from the model being replaced is not written at all: its file gets a
    second name. So a change of the stock takes the same time whatever the size of the weights.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._written: dict[Hashable, tuple[Any, dict[str, Any]]] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | pa.Array | pa.Table):
            key = str(value.__array_interface__) if isinstance(value, np.ndarray) else id(value)
            if key not in self._written:
                self._written[key] = value, self.write(value)
            return self._written[key][1]
        if hasattr(value, "_fields") or is_dataclass(value):
            if (tag := tag_of(value)) is None:
                raise StoreError(
                    f"A {type(value).__name__} cannot be saved; derive the model from rs.Model, "
                    "and end it in one of recsmith's scorers or a registered one."
                )
            names = getattr(value, "_fields", None) or [each.name for each in fields(value)]
            return {
                "class": tag,
                **self.encode({n: getattr(value, n) for n in names}),
            }
        if isinstance(value, dict):
            return {"fields": {name: self.encode(each) for name, each in value.items()}}
        if isinstance(value, tuple | list):
            return [self.encode(each) for each in value]
        return value.item() if isinstance(value, np.generic) else value

    def write(self, value: Any) -> dict[str, Any]:
        path = (
            self.folder
            / f"{len(self._written)}.{'npy' if isinstance(value, np.ndarray) else 'arrow'}"
        )
        node = {"column" if isinstance(value, pa.Array) else "file": path.name}
        if (origin := origin_of(value)) and self._link(origin, path):
            # Removing its first name will change the last part of its stamp.
            return node | {"checksum": origin.checksum, "stamp": origin.stamp[:-1]}
        with replacing(path) as file:
            if isinstance(value, np.ndarray):
                np.save(file, np.ascontiguousarray(value), allow_pickle=False)
            else:
                table = value if isinstance(value, pa.Table) else pa.table({"values": value})
                with pa.ipc.new_file(file, table.schema) as writer:
                    writer.write_table(table.combine_chunks())
        stamp = {"stamp": _stamp(path)} if path.stat().st_size > LARGE_BYTES else {}
        return node | {"checksum": _checksum(path), **stamp}

    def _link(self, origin: Origin, path: Path) -> bool:
        """Only within one model's folder, so that damage to one model never reaches another."""
        with suppress(OSError):
            is_own = origin.stamp[0] > LARGE_BYTES and origin.path.parents[1].samefile(
                path.parents[1]
            )
            if is_own and _stamp(origin.path) == origin.stamp:
                path.hardlink_to(origin.path)
                return True
        return False


class Reader:
    """`construct` makes an object of a tag and its fields."""

    def __init__(self, folder: Path, construct: Callable[[str, dict[str, Any]], Any]) -> None:
        self.folder, self.construct = folder, construct
        self._read: dict[str, Any] = {}

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(self.decode, node))
        if not isinstance(node, dict):
            return node
        if "fields" in node:
            values = {name: self.decode(each) for name, each in node["fields"].items()}
            return self.construct(node["class"], values) if "class" in node else values
        name = Path(node.get("file") or node["column"]).name
        if name not in self._read:
            self._read[name] = self.read(name, node)
        return self._read[name]

    def read(self, name: str, node: dict[str, Any]) -> Any:
        path = (self.folder / name).absolute()
        stamp, array = _stamp(path), _mapped(path, node)
        _ORIGINS[id(array)] = Origin(path, node["checksum"], stamp)
        weakref.finalize(array, _ORIGINS.pop, id(array))
        return array


def _mapped(path: Path, node: dict[str, Any]) -> Any:
    if path.is_fifo():  # opening it would wait for ever
        raise ValueError(f"{path.name} is not a file")
    stamp = _stamp(path)
    if node.get("stamp") not in (stamp, stamp[:-1]) and _checksum(path) != node["checksum"]:
        raise ValueError(f"{path.name} has been changed or cut short")
    if path.suffix == ".npy":
        # Copy-on-write pages are shared like read-only ones, and spare a second compilation.
        return np.asarray(np.load(path, mmap_mode="c", allow_pickle=False))
    return from_arrow(pa.memory_map(str(path)), node)


def from_arrow(source: Any, node: dict[str, Any]) -> Any:
    table = pa.ipc.open_file(source).read_all()
    if "file" in node:
        return table
    return table.column(0).chunk(0) if table.num_rows else table.column(0).combine_chunks()


def _stamp(path: Path) -> list[int]:
    """Any write to the file, and any copy of it, has another."""
    status = path.stat()
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


def _checksum(path: Path) -> str:
    with path.open("rb") as file:  # a mapped file that is cut short would kill the process
        return hashlib.file_digest(file, xxh3_64).hexdigest()
