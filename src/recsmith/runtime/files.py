"""Where files are, and writing them so that a failure at any moment leaves the old content."""

import hashlib
import io
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, cast
from urllib.parse import unquote

from recsmith.errors import SettingError, StoreError, first_line
from recsmith.runtime.buckets import S3Path
from recsmith.runtime.urls import Url, is_url

DATABASES = ("postgresql", "postgres", "sqlite")
CHECKPOINTS = ".recsmith-checkpoints"

_unfinished: list[Path] = []


def locate(source: Any) -> Any:
    """A path or a URL as a `Path`, an `S3Path` or a database's `Url`. All else stays as it is."""
    if not is_url(source):
        return Path(source).expanduser() if isinstance(source, str | os.PathLike) else source
    url = Url.parse(source)
    if url.scheme == "file":
        return Path(unquote(url.path))
    if url.scheme not in ("s3", *DATABASES):
        raise SettingError(
            f"recsmith cannot reach {url.scheme}:// URLs; use a file, s3://, postgresql:// or "
            "sqlite:///, or pass a data frame."
        )
    return S3Path.parse(source) if url.scheme == "s3" else url


def as_path(place: Any) -> Path:
    """Where a model, results or a file are kept. An `S3Path` stands in for a `Path`."""
    if is_database(place := locate(place)):
        raise SettingError(f"{place} is a database; name a folder, or a place in s3://.")
    return cast(Path, place)


def is_database(place: object) -> bool:
    return isinstance(place, Url) and place.scheme in DATABASES


def is_remote(place: object) -> bool:
    return isinstance(place, S3Path)


def describe_source(source: Any) -> str | None:
    """What finds a source again from any folder, without a password. None for one in memory."""
    if isinstance(place := locate(source), Path):
        return str(place.absolute())
    if isinstance(place, Url) and place.scheme == "sqlite":
        place = replace(place, path=f"/{sqlite_file(place)}")
    return str(place) if isinstance(place, Url) else None


def sqlite_file(url: Url) -> Path:
    """As in SQLAlchemy, sqlite:///a.db is relative and sqlite:////data/a.db is absolute."""
    return Path(url.path.removeprefix("/")).expanduser().absolute()


def checkpoint_folder(out: Path, inside: bool) -> Path:
    """Where a job that ends in `out` keeps its state: in it, beside it, or for a bucket, here."""
    if not is_remote(out):
        beside = out.absolute().parent / f"{CHECKPOINTS}-{out.absolute().name}"
        return out / CHECKPOINTS if inside else beside
    from platformdirs import user_cache_path

    name = hashlib.sha256(str(out.resolve()).encode()).hexdigest()[:16]
    return user_cache_path("recsmith") / f"checkpoints-{name}"


def os_cause(error: OSError) -> str:
    """The cause of a failure, short enough to stand inside a sentence."""
    return error.strerror or first_line(OSError(re.sub(r"^When .*?: (?=AWS)", "", str(error))))


def is_writing() -> bool:
    return bool(_unfinished)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failure of the file system as an error about `path`."""
    _unfinished.append(path)
    try:
        yield
    except OSError as error:
        way_out = (
            "check the bucket and the credentials" if is_remote(path) else "choose another place"
        )
        raise StoreError(f"Cannot write {path} ({os_cause(error)}); {way_out}.") from error
    finally:
        _unfinished.remove(path)


def require_writable(folder: Path) -> None:
    """Refuse, before any work, a folder that cannot be made or a bucket that is not there."""
    with writing(folder := as_path(folder)):
        if isinstance(folder, S3Path):
            if not folder.has_bucket():
                raise StoreError(f"There is no bucket {folder.bucket}; create it, or name another.")
            return
        nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise StoreError(f"Cannot write into {nearest}; choose another place.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on disk."""
    if isinstance(path, S3Path):
        with writing(path), io.BytesIO() as content:
            yield content
            path.write_bytes(content.getvalue())
        return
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
