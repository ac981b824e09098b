"""Saved models: a folder with one JSON manifest and plain arrays. Nothing is pickled.

    model.json         the format, the tree of values, and a checksum of every file
    arrays-<token>/    .npy and Arrow files, which are memory-mapped on loading

A save writes a new arrays folder and then replaces the manifest in one step, so a reader, or a
failure at any moment, finds either the earlier model or the new one.
"""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from filelock import FileLock
from xxhash import xxh3_64_hexdigest

from recsmith.data.catalogue import Catalogue
from recsmith.data.ids import Ids
from recsmith.data.recency import Weighting
from recsmith.errors import StoreError
from recsmith.kernels.least_squares import Penalty
from recsmith.kernels.rows import Rows
from recsmith.runtime.files import replacing, writing
from recsmith.scoring.counts import OwnItems, SameForAll
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.encoders import Layer, Layers, LeastSquares, Variational
from recsmith.scoring.linear import DenseWeights, FactoredWeights, SparseWeights
from recsmith.scoring.mixture import Mixture
from recsmith.scoring.neighbours import Neighbours, ThroughNeighbours
from recsmith.scoring.query import Audience
from recsmith.scoring.ranker import Ranker
from recsmith.scoring.scorer import Scorer

FORMAT = 1
MANIFEST = "model.json"
LOCK = ".recsmith-lock"
ARRAYS = re.compile(r"arrays-[0-9a-f]{16}")

# The only classes that loading constructs. Their names and fields are part of the format.
_STORABLE = (
    Rows,
    Ids,
    Catalogue,
    Audience,
    Weighting,
    Mixture,
    Ranker,
    SameForAll,
    OwnItems,
    DenseWeights,
    FactoredWeights,
    LeastSquares,
    Penalty,
    SparseWeights,
    Neighbours,
    ThroughNeighbours,
    Embedding,
    Layers,
    Variational,
    Layer,
)
CLASSES: dict[str, type] = {each.__name__: each for each in _STORABLE}


def check_target(folder: Path) -> None:
    """Refuse a place that holds anything but a model of ours."""
    with writing(folder):
        if not folder.exists() or (folder.is_dir() and _is_ours(folder)):
            return
    raise StoreError(
        f"{folder} exists and is not a recsmith model; choose another place, or move it."
    )


def save(folder: Path, content: dict[str, Any]) -> None:
    check_target(folder)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK):
            arrays = folder / f"arrays-{secrets.token_hex(8)}"
            try:
                _write(arrays, content)
            finally:
                _remove_unused(folder, arrays)


def load(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        inner = folder / "model"
        way_out = f"use {inner}" if (inner / MANIFEST).is_file() else "make one with fit or compare"
        raise StoreError(f"There is no saved model at {folder} (no {MANIFEST}); {way_out}.")
    while True:
        text = b""
        try:
            text = (folder / MANIFEST).read_bytes()
            return _read(folder, json.loads(text))
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            RecursionError,
            pa.ArrowException,
        ) as error:
            if (
                text
                and isinstance(error, FileNotFoundError)
                and text != (folder / MANIFEST).read_bytes()
            ):
                continue  # a save has just replaced the model
            cause = (
                f"{Path(error.filename or '').name}: {error.strerror}"
                if isinstance(error, OSError)
                else error
            )
            raise StoreError(
                f"The model at {folder} is damaged ({cause}); restore it from a copy, or "
                "fit it again."
            ) from error


def _is_ours(folder: Path) -> bool:
    names = [entry.name for entry in folder.iterdir()]
    if any(ARRAYS.fullmatch(name) for name in names):
        return True
    with suppress(OSError, ValueError, TypeError):
        return "recsmith" in json.loads((folder / MANIFEST).read_bytes())
    return all(name.startswith(".recsmith-") for name in names)


def _write(arrays: Path, content: dict[str, Any]) -> None:
    files: list[Path] = []

    def encode(value: Any) -> Any:
        if isinstance(value, Scorer):
            value = value.portable()
        if isinstance(value, np.ndarray | pa.Array | pa.Table):
            files.append(_write_array(arrays / str(len(files)), value))
            kind = "column" if isinstance(value, pa.Array) else "file"
            return {kind: files[-1].name, "checksum": _checksum(files[-1])}
        if hasattr(value, "_fields") or is_dataclass(value):
            if type(value) not in CLASSES.values():
                raise StoreError(
                    f"A {type(value).__name__} cannot be saved; end the model in one of "
                    "recsmith's scorers."
                )
            return {
                "class": type(value).__name__,
                "fields": {n: encode(v) for n, v in _fields(value)},
            }
        if isinstance(value, dict):
            return {"fields": {name: encode(each) for name, each in value.items()}}
        return [encode(each) for each in value] if isinstance(value, tuple | list) else value

    arrays.mkdir()
    body = {"arrays": arrays.name, "content": encode(content)}
    manifest = {
        "recsmith": version("recsmith"),
        "format": FORMAT,
        "checksum": _digest(body),
        **body,
    }
    _sync_folder(arrays)
    with replacing(arrays.parent / MANIFEST) as file:
        file.write(json.dumps(manifest, indent=1).encode())
    _sync_folder(arrays.parent)


def _fields(value: Any) -> Iterator[tuple[str, Any]]:
    names = getattr(value, "_fields", None) or [each.name for each in fields(value)]
    return ((name, getattr(value, name)) for name in names)


def _write_array(stem: Path, value: Any) -> Path:
    path = stem.with_suffix(".npy" if isinstance(value, np.ndarray) else ".arrow")
    with replacing(path) as file:
        if isinstance(value, np.ndarray):
            np.save(file, np.ascontiguousarray(value), allow_pickle=False)
        else:
            table = value if isinstance(value, pa.Table) else pa.table({"values": value})
            with pa.ipc.new_file(file, table.schema) as writer:
                writer.write_table(table.combine_chunks())
    return path


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _remove_unused(folder: Path, attempt: Path) -> None:
    """Once `attempt` is the model, remove all earlier arrays; if it never became so, remove it."""
    manifest = folder / MANIFEST
    if not (manifest.is_file() and attempt.name.encode() in manifest.read_bytes()):
        shutil.rmtree(attempt, ignore_errors=True)
        return
    for entry in folder.iterdir():
        if ARRAYS.fullmatch(entry.name) and entry != attempt:
            shutil.rmtree(entry, ignore_errors=True)


def _read(folder: Path, manifest: dict[str, Any]) -> dict[str, Any]:
    if manifest["format"] > FORMAT:
        raise StoreError(
            f"The model at {folder} was saved by a newer recsmith; upgrade to open it."
        )
    body = {"arrays": manifest["arrays"], "content": manifest["content"]}
    if _digest(body) != manifest["checksum"] or not ARRAYS.fullmatch(body["arrays"]):
        raise ValueError(f"{MANIFEST} has been changed")

    def decode(node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(decode, node))
        if not isinstance(node, dict):
            return node
        if "fields" in node:
            values = {name: decode(each) for name, each in node["fields"].items()}
            return CLASSES[node["class"]](**values) if "class" in node else values
        path = folder / body["arrays"] / Path(node.get("file") or node["column"]).name
        if _checksum(path) != node["checksum"]:
            raise ValueError(f"{path.name} has been changed or cut short")
        if path.suffix == ".npy":
            # Copy-on-write pages are shared like read-only ones, and spare a second compilation.
            return np.asarray(np.load(path, mmap_mode="c", allow_pickle=False))
        table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        return table if "file" in node else table.column(0).chunk(0)

    content: dict[str, Any] = decode(body["content"])
    return content


def _checksum(path: Path) -> str:
    return xxh3_64_hexdigest(np.memmap(path, mode="r").data if path.stat().st_size else b"")


def _digest(body: dict[str, Any]) -> str:
    return xxh3_64_hexdigest(json.dumps(body, sort_keys=True).encode())
