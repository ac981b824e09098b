"""Reading only what a save has changed, so that a new stock list costs a server no new weights."""

import io
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from recsmith.store.folder import verified_body
from recsmith.store.migrations import FORMAT
from recsmith.store.tags import constructed
from recsmith.store.tree import Reader, Writer, from_arrow, origin_of


def read_changes(
    folder: Path, manifest: bytes, earlier: dict[str, Any], changeable: Collection[str]
) -> dict[str, Any]:
    """The content of a save that has the arrays of `earlier` in all but some of its fields.

    Those fields are read into memory, so that nothing in `folder` is mapped. Raises ValueError or
    LookupError for any other save.
    """
    saved = json.loads(manifest)
    if saved["format"] != FORMAT:
        raise ValueError("another format")
    body, held = verified_body(saved), _HeldArrays(folder)
    held.encode(earlier)
    reader, nodes = _ChangeReader(folder / body["arrays"], held.found), body["content"]["fields"]
    content = {name: reader.decode(nodes[name]) for name in nodes if name not in changeable}
    reader.may_read = True
    return content | {name: reader.decode(nodes[name]) for name in nodes if name in changeable}


class _HeldArrays(Writer):
    """Walks a tree as saving would, and notes the arrays that came from files."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.found: dict[tuple[str, bool], Any] = {}

    def write(self, value: Any) -> dict[str, Any]:
        if origin := origin_of(value):
            self.found[origin.checksum, isinstance(value, pa.Array)] = value
        return {}


class _ChangeReader(Reader):
    def __init__(self, folder: Path, held: dict[tuple[str, bool], Any]) -> None:
        super().__init__(folder, constructed)
        self.held, self.may_read = held, False

    def read(self, name: str, node: dict[str, Any]) -> Any:
        key = node["checksum"], "column" in node
        if key in self.held or not self.may_read:
            return self.held[key]
        if xxh3_64_hexdigest(content := (self.folder / name).read_bytes()) != node["checksum"]:
            raise ValueError(f"{name} has been changed or cut short")
        if name.endswith(".npy"):
            return np.load(io.BytesIO(content), allow_pickle=False)
        return from_arrow(pa.py_buffer(content), node)
