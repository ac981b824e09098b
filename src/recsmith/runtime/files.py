"""Writing files so that a failure at any moment leaves the earlier content whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from recsmith.errors import StoreError

_unfinished: list[Path] = []


def is_writing() -> bool:
    return bool(_unfinished)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failure of the file system as an error about `path`."""
    _unfinished.append(path)
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Cannot write {path} ({error.strerror or error}); choose another place."
        ) from error
    finally:
        _unfinished.remove(path)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on disk."""
    draft = path.with_name(f".recsmith-{secrets.token_hex(8)}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def file_stamp(name: str) -> str:
    """Changes whenever a file, or any file of a folder, does. Empty where there is neither."""
    try:
        files = sorted(Path(name).rglob("*")) if Path(name).is_dir() else [Path(name)]
        found = [(file, file.stat()) for file in files]
    except (OSError, ValueError):
        return ""
    return "".join(f"{file} {status.st_size} {status.st_mtime_ns}" for file, status in found)
