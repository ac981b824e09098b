"""The folder of a saved model.

    model.json         the format, the tree of values, and a checksum of every file
    arrays-<token>/    .npy and Arrow files, which are memory-mapped on loading

A save writes a new arrays folder and then replaces the manifest in one step, so a reader, or a
failure at any moment, finds either the earlier model or the new one. That holds in a bucket too.
"""

import json
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from recsmith.errors import StoreError
from recsmith.runtime.buckets import S3Path
from recsmith.runtime.files import (
    as_path,
    is_remote,
    os_cause,
    replacing,
    require_writable,
    writing,
)
from recsmith.runtime.options import log
from recsmith.store.migrations import FORMAT, read_content
from recsmith.store.tree import Writer

T = TypeVar("T")

MANIFEST = "model.json"
LOCK = ".recsmith-lock"
ARRAYS = re.compile(r"arrays-[0-9a-f]{16}")


@dataclass(frozen=True)
class Lineage:
    """A set for each ancestor and one for the recommender itself, of the folders and versions
    that it was loaded from or saved as.
    """

    generations: list[set[tuple[Path, str]]] = field(default_factory=lambda: [set()])

    def child(self) -> "Lineage":
        return Lineage([*self.generations, set()])

    def mark_changed(self) -> None:
        """For a change that came to nothing, and so must not undo another's either."""
        if len(self.generations) == 1:
            self.generations.insert(0, set())

    def record(self, folder: Path, version: str) -> None:
        self.generations[-1].add((folder.resolve(), version))

    def require_current(self, folder: Path, version: str | None) -> None:
        """A changed model may replace only what it was made from. A whole one replaces any."""
        place = folder.resolve()
        known = {v for saves in self.generations for where, v in saves if where == place}
        if len(self.generations) > 1 and known and version not in (*known, None):
            raise StoreError(
                f"The model at {folder} has been replaced since this one was made from it, and "
                "saving would undo that; load it again and repeat the change, or save elsewhere."
            )


def check_target(folder: Path) -> None:
    """Refuse a place that holds anything but a model of ours."""
    if is_remote(folder := as_path(folder)):
        require_writable(folder)
    with writing(folder):
        if not folder.exists() or (folder.is_dir() and _is_ours(folder)):
            return
    raise StoreError(
        f"{folder} exists and is not a recsmith model; choose another place, or move it."
    )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for any other writer of a model. The thread that holds the lock may take it again.

    A bucket has no locks.
    """
    from filelock import FileLock, Timeout

    check_target(folder)
    if is_remote(folder):
        yield
        return
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.resolve() / LOCK, is_singleton=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            log.info("Waiting for another writer of %s.", folder)
    if not lock.is_locked:
        lock.acquire()  # outside `writing`, which Ctrl-C would wait for
    try:
        yield
    finally:
        lock.release()


def save(folder: Path, content: dict[str, Any], lineage: Lineage) -> None:
    with locked(folder), writing(folder):
        lineage.require_current(folder, _version(folder))
        arrays = folder / f"arrays-{secrets.token_hex(8)}"
        if isinstance(folder, S3Path):
            _upload(folder, arrays.name, content, lineage)
        else:
            try:
                _write(arrays, content)
            finally:
                _remove_unused(folder, arrays)
        lineage.record(folder, arrays.name)


def load(folder: Path) -> dict[str, Any]:
    """What was saved, and its `lineage`."""
    if not is_remote(folder):
        return _load_local(folder)
    # The mappings outlive the names of their files.
    with tempfile.TemporaryDirectory(prefix="recsmith-", ignore_cleanup_errors=True) as scratch:
        content = through_copy(folder, Path(scratch, "model"), _load_local)
    ((_, version),) = content["lineage"].generations[0]
    return content | {"lineage": Lineage([{(folder.resolve(), version)}])}


def through_copy(source: Path, copy: Path, use: Callable[[Path], T]) -> T:
    """`use(copy)` on a copy of one whole model, even while `source` is being replaced."""
    with _fetching(source):
        _require_model(source)
        while True:
            manifest = _copy(source, copy)
            try:
                return use(copy)
            except StoreError as error:
                if manifest == _manifest(source):  # or else a save has just replaced it
                    raise StoreError(str(error).replace(str(copy), str(source))) from error


@contextmanager
def _fetching(source: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not is_remote(source):
            raise
        raise StoreError(
            f"Cannot fetch the model at {source} ({os_cause(error)}); check the URL and the "
            "credentials."
        ) from error


def _copy(source: Path, copy: Path) -> bytes:
    """Returns the manifest. What is missing is left out, for loading to name."""
    shutil.rmtree(copy, ignore_errors=True)
    copy.mkdir()
    if manifest := _manifest(source):
        (copy / MANIFEST).write_bytes(manifest)
    if arrays := ARRAYS.search(manifest.decode("latin-1")):
        (copy / arrays[0]).mkdir()
        with suppress(FileNotFoundError, NotADirectoryError):
            for file in (source / arrays[0]).iterdir():
                if isinstance(file, S3Path):
                    file.download(copy / arrays[0] / file.name)
                elif file.is_file():
                    shutil.copyfile(file, copy / arrays[0] / file.name)
    return manifest


def _manifest(folder: Path) -> bytes:
    with suppress(FileNotFoundError, NotADirectoryError):
        return (folder / MANIFEST).read_bytes()
    return b""


def _require_model(folder: Path) -> None:
    if not (folder / MANIFEST).is_file():
        inner = folder / "model"
        way_out = f"use {inner}" if (inner / MANIFEST).is_file() else "make one with fit or compare"
        raise StoreError(f"There is no saved model at {folder} (no {MANIFEST}); {way_out}.")


def _load_local(folder: Path) -> dict[str, Any]:
    _require_model(folder)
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
            AttributeError,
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
    arrays.mkdir()
    body = {"arrays": arrays.name, "content": Writer(arrays).encode(content)}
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


def _upload(folder: Any, name: str, content: dict[str, Any], lineage: Lineage) -> None:
    """Only the arrays that this save replaces are removed. Any others may be another writer's."""
    with tempfile.TemporaryDirectory(prefix="recsmith-") as scratch:
        _write(arrays := Path(scratch, name), content)
        try:
            for file in arrays.iterdir():
                (folder / name / file.name).upload(file)
            lineage.require_current(folder, replaced := _version(folder))
        except BaseException:
            with suppress(OSError):
                (folder / name).remove_tree()
            raise
        (folder / MANIFEST).write_bytes(Path(scratch, MANIFEST).read_bytes())
    if replaced and ARRAYS.fullmatch(replaced):
        with suppress(OSError):
            (folder / replaced).remove_tree()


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
    body = verified_body(manifest)
    content = read_content(manifest["format"], folder / body["arrays"], body["content"])
    lineage = Lineage()
    lineage.record(folder, body["arrays"])
    return content | {"lineage": lineage}


def verified_body(manifest: dict[str, Any]) -> dict[str, Any]:
    """The name of its arrays folder, and its content. Raises ValueError if they are damaged."""
    body = {"arrays": manifest["arrays"], "content": manifest["content"]}
    if _digest(body) != manifest["checksum"] or not ARRAYS.fullmatch(body["arrays"]):
        raise ValueError(f"{MANIFEST} has been changed")
    return body


def _version(folder: Path) -> str | None:
    """Each save has an arrays folder of its own. None where there is no whole manifest."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(json.loads((folder / MANIFEST).read_bytes())["arrays"])
    return None


def _digest(body: dict[str, Any]) -> str:
    return xxh3_64_hexdigest(json.dumps(body, sort_keys=True).encode())
