"""Texts and image files through a pretrained model. Each is encoded once, and kept on disk."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path
from xxhash import xxh3_128, xxh3_128_digest

from recsmith.arrays import Floats
from recsmith.errors import DataError, SettingError
from recsmith.runtime.clock import PAUSES
from recsmith.runtime.extras import require_extra
from recsmith.runtime.options import log
from recsmith.runtime.threads import torch_threads

AT_ONCE = 64


def embedded(cells: Sequence[str], kind: str, model: str) -> Floats:
    """A vector for each text, or for each path of an image."""
    prefix = f"{kind} {model} {_version(Path(model))} ".encode()
    keys = [xxh3_128_digest(prefix + (c.encode() if kind == "text" else _stamp(c))) for c in cells]
    with _cache() as cache:
        found = {key: _cached(cache, key) for key in set(keys)}
        missing = {key: cell for key, cell in zip(keys, cells, strict=True) if found[key] is None}
        if missing:
            log.info(
                "Encoding %s %ss with %s, which happens once.", f"{len(missing):,}", kind, model
            )
        waiting = sorted(missing, key=lambda key: len(missing[key]))  # less padding
        for start in range(0, len(waiting), AT_ONCE):
            some = waiting[start : start + AT_ONCE]
            with PAUSES.stopped():
                encode = _encoder(kind, model)
                with torch_threads():
                    vectors = encode([missing[key] for key in some])
            made = dict(zip(some, map(bytes, vectors.astype(np.float32)), strict=True))
            with cache:
                cache.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", made.items())
            found |= made
    return np.frombuffer(b"".join(found[key] or b"" for key in keys), np.float32).reshape(
        len(keys), -1
    )


@contextmanager
def _cache() -> Iterator[sqlite3.Connection]:
    table = "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"
    try:
        folder = user_cache_path("recsmith", ensure_exists=True)
        connection = sqlite3.connect(folder / "vectors.sqlite", timeout=60)
        connection.execute(table)
    except (OSError, sqlite3.Error) as error:
        log.warning("Encodings cannot be kept for next time (%s).", error)
        connection = sqlite3.connect(":memory:")
        connection.execute(table)
    with closing(connection):
        yield connection


def _cached(cache: sqlite3.Connection, key: bytes) -> bytes | None:
    row = cache.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone()
    return None if row is None else bytes(row[0])


def _version(folder: Path) -> str:
    """A folder's model may be trained further under the same name."""
    digest = xxh3_128()
    for file in sorted(folder.rglob("*")) if folder.is_dir() else []:
        digest.update(_stamp(str(file)))
    return digest.hexdigest()


def _stamp(path: str) -> bytes:
    try:
        status = Path(path).stat()
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from error
    return f"{path} {status.st_size} {status.st_mtime_ns}".encode()


@lru_cache(2)
def _encoder(kind: str, model: str) -> Callable[[list[str]], Floats]:
    require_extra("text" if kind == "text" else "images", f"The {kind} model {model}")
    try:
        return _text_encoder(model) if kind == "text" else _image_encoder(model)
    except (OSError, ValueError, KeyError) as error:
        cause = str(error).strip().splitlines()[0][:200].rstrip(".")
        raise SettingError(
            f"Cannot load the {kind} model {model} ({cause}); check its name or folder."
        ) from error


def _text_encoder(name: str) -> Callable[[list[str]], Floats]:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(name)
    return lambda texts: np.asarray(
        model.encode(texts, batch_size=AT_ONCE, show_progress_bar=False)
    )


def _image_encoder(name: str) -> Callable[[list[str]], Floats]:
    from transformers import pipeline

    model = pipeline("image-feature-extraction", name)

    def encode(paths: list[str]) -> Floats:
        pooled = model([_opened(p) for p in paths], pool=True, return_tensors=True, batch_size=16)
        return np.stack([each.float().flatten().numpy() for each in pooled])

    return encode


def _opened(path: str) -> Any:
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as image:
            image.thumbnail((512, 512))  # a batch of photographs would take gigabytes
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise _unreadable(path, error) from error


def _unreadable(path: str, error: Exception) -> DataError:
    cause = getattr(error, "strerror", None) or "not a whole image file"
    return DataError(f"Cannot read the image {path} ({cause}); replace it, or empty its cell.")
