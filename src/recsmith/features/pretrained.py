"""Texts and image files through a pretrained model. Each is encoded once, and kept on disk."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache, partial
from typing import Any

import numpy as np
from platformdirs import user_cache_path
from xxhash import xxh3_128_digest

from recsmith.arrays import Floats
from recsmith.errors import DataError, SettingError, first_line
from recsmith.runtime.clock import PAUSES
from recsmith.runtime.devices import run_on_device
from recsmith.runtime.extras import require_extra
from recsmith.runtime.files import file_stamp
from recsmith.runtime.options import Run, log
from recsmith.runtime.threads import torch_threads

AT_ONCE = 32


def embedded(cells: Sequence[str], kind: str, model: str, run: Run) -> Floats:
    """A vector for each text, or for each path of an image."""
    prefix = xxh3_128_digest(f"{kind} {model} {file_stamp(model)}".encode())
    keys = [xxh3_128_digest(prefix + (c.encode() if kind == "text" else _stamp(c))) for c in cells]
    with _cache() as cache:
        found = {key: _cached(cache, key) for key in set(keys)}
        missing = {key: cell for key, cell in zip(keys, cells, strict=True) if found[key] is None}
        if missing:
            require_extra("text" if kind == "text" else "images", f"The {kind} model {model}")
            log.info(
                "Encoding %s %ss with %s, which happens once.", f"{len(missing):,}", kind, model
            )
        waiting = sorted(missing, key=lambda key: len(missing[key]))  # less padding
        for start in range(0, len(waiting), AT_ONCE):
            some = waiting[start : start + AT_ONCE]
            with PAUSES.stopped():
                encode = partial(_encode, [missing[key] for key in some], kind, model, run.threads)
                vectors = run_on_device(run.device, f"Encoding {kind}s", encode)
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


def _stamp(path: str) -> bytes:
    if not (stamp := file_stamp(path)):
        raise DataError(f"There is no image {path}; correct its path, or empty its cell.")
    return stamp.encode()


def _encode(cells: list[str], kind: str, model: str, threads: int | None, device: str) -> Floats:
    encode = _encoder(kind, model, device)
    with torch_threads(threads):
        return encode(cells)


@lru_cache(2)
def _encoder(kind: str, model: str, device: str) -> Callable[[list[str]], Floats]:
    try:
        return _text_encoder(model, device) if kind == "text" else _image_encoder(model, device)
    except (OSError, ValueError, KeyError) as error:
        raise SettingError(
            f"Cannot load the {kind} model {model} ({first_line(error)}); check its name or folder."
        ) from error


def _text_encoder(name: str, device: str) -> Callable[[list[str]], Floats]:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(name, device=device)
    return lambda texts: np.asarray(
        model.encode(texts, batch_size=AT_ONCE, show_progress_bar=False)
    )


def _image_encoder(name: str, device: str) -> Callable[[list[str]], Floats]:
    import torch
    from transformers import AutoImageProcessor, AutoModel

    processor = AutoImageProcessor.from_pretrained(name)
    model, loading = AutoModel.from_pretrained(name, output_loading_info=True)
    # Weights that a checkpoint lacks are drawn anew at each load. A classifier lacks its pooler.
    missing = sorted(loading["missing_keys"])
    if essential := [key for key in missing if "pooler" not in key]:
        raise ValueError(f"it has no weights for {essential[0]}")
    model.to(device)
    forward = getattr(model, "get_image_features", model)  # CLIP and its kin read text too

    @torch.no_grad()
    def encode(paths: list[str]) -> Floats:
        pixels = processor([_opened(path) for path in paths], return_tensors="pt")
        output = forward(**pixels.to(device=device, dtype=model.dtype))
        pooled = None if missing else getattr(output, "pooler_output", None)
        vectors = output.last_hidden_state[:, 0] if pooled is None else pooled
        return np.asarray(vectors.flatten(1).float().cpu())

    return encode


def _opened(path: str) -> Any:
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as image:
            image.thumbnail((512, 512))  # a batch of photographs would take gigabytes
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or "not a whole image file"
        raise DataError(
            f"Cannot read the image {path} ({cause}); replace it, or empty its cell."
        ) from error
