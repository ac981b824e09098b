"""What each column of a table of items or users holds, and so how it becomes a feature."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.data.catalogue import TITLE, Catalogue
from recsmith.errors import DataError, SettingError, suggest
from recsmith.io import columns, tags
from recsmith.io.cells import is_text, read_numbers
from recsmith.io.options import ReadOptions
from recsmith.runtime.options import log

KINDS = ("category", "tags", "number", "text", "image", "vector", "ignore")
SAMPLE = 5000
WEB_ADDRESS = "^(https?|s3|gs)://"
IMAGE_FILE = r"(?i)\.(jpe?g|png|gif|webp|bmp|tiff?)$"
WRITTEN_VECTOR = r"^\[?\s*([-+]?\d*\.?\d+([eE][-+]?\d+)?[\s,]+){2,}[-+\d.eE]+\s*\]?$"
# Numbers under such a name are labels, and their size means nothing.
LABEL_NAME = re.compile(r"(?i:(^|[\W_])id|code|zip|category|group|class|type)$|[a-z]I[dD]$")


def described(
    tables: Mapping[str, Catalogue | None], options: ReadOptions
) -> list[Catalogue | None]:
    """Each table, by role, with the kinds of its columns: as given, or else inferred."""
    given = given_kinds(options.kinds)
    names = [name for table in tables.values() if table for name in table.written_names]
    if given and not names:
        raise SettingError("--kinds is for the columns of --items and --users; give such a table.")
    given = {columns.named(names, name): kind for name, kind in given.items()}
    models = {"text": options.text_model, "image": options.image_model}
    return [
        table and _described(table, role, given, {k: _located(m) for k, m in models.items() if m})
        for role, table in tables.items()
    ]


def _described(
    table: Catalogue, role: str, given: Mapping[str, str], models: dict[str, str]
) -> Catalogue:
    kinds = {
        name: given.get(written) or given.get(name) or infer_kind(table.attributes[name], name)
        for name, written in zip(table.attributes.column_names, table.written_names, strict=True)
    }
    if kinds:
        said = (f"{n} = {k}" for n, k in zip(table.written_names, kinds.values(), strict=True))
        log.info("%s columns: %s.", role.capitalize(), ", ".join(said))
    unused = ["ignore"]
    if "image" in kinds.values() and "image" not in models:
        log.warning("Images are used only with --image-model, such as facebook/dinov2-small.")
        unused.append("image")
    kinds = {name: kind for name, kind in kinds.items() if kind not in unused}
    return with_located_images(replace(table, kinds=kinds, models=models))


def with_located_images(table: Catalogue) -> Catalogue:
    attributes = located_images(table.attributes, table.kinds, table.folder)
    return replace(table, attributes=attributes, folder=None)


def located_images(table: pa.Table, kinds: Mapping[str, str], folder: str | None) -> pa.Table:
    """With the paths of its images made absolute. They start at the table's own folder."""
    start = Path(folder or "").absolute()
    for at, name in enumerate(table.column_names):
        if kinds.get(name) == "image":
            paths = [each and str(start / str(each)) for each in table[name].to_pylist()]
            table = table.set_column(at, name, pa.array(paths, pa.large_string()))
    return table


def infer_kind(column: pa.ChunkedArray, name: str) -> str:
    filled = column.drop_null()
    sample = filled.take(np.arange(min(len(filled), SAMPLE)))  # rows are in random order
    if len(sample) == 0:
        return "ignore"
    if tags.is_list(column):
        return _list_kind(pc.list_flatten(sample))
    if pa.types.is_dictionary(column.type) and not is_text(column):
        return "category"
    if pa.types.is_temporal(column.type) or pa.types.is_floating(column.type):
        return "number"
    if is_text(column) or pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return _written_kind(sample.cast(pa.large_string()), name)
    return "number" if pa.types.is_decimal(column.type) else "ignore"


def is_prose(texts: pa.ChunkedArray) -> bool:
    return _share(texts[:SAMPLE].cast(pa.large_string()), r"([^|;\s]+\s+){6}") > 0.2


def _share(texts: pa.ChunkedArray, pattern: str) -> float:
    return float(pc.mean(pc.match_substring_regex(texts, pattern)).as_py() or 0)


def _list_kind(elements: pa.ChunkedArray) -> str:
    if pa.types.is_floating(elements.type):
        return "vector"
    are_links = is_text(elements) and _share(elements.cast(pa.large_string()), WEB_ADDRESS) > 0.5
    return "ignore" if are_links or pa.types.is_nested(elements.type) else "tags"


def _written_kind(texts: pa.ChunkedArray, name: str) -> str:
    share = partial(_share, texts)
    distinct = len(texts.unique())
    if share(WEB_ADDRESS) > 0.5:
        return "ignore"
    if share(IMAGE_FILE) > 0.5:
        return "image"
    if name == TITLE:
        return "text"
    if share(WRITTEN_VECTOR) == 1 and share(r"\.") > 0.9:
        return "vector"
    if not LABEL_NAME.search(name) and share(r"^0\d") == 0:
        with suppress(DataError):
            if np.isfinite(read_numbers(texts, name, None)).mean() > 0.5:
                return "number"
    wordy = is_prose(texts)
    if share(tags.SEPARATORS) > 0.02 and not wordy:
        return "tags"
    if wordy or distinct > 0.9 * len(texts) > 10:  # a value of its own for each tells nothing
        return "text" if share(r"\S\s+\S|[^\x00-\x7f]{4}") > 0.3 else "ignore"
    return "category"


def _located(model: str) -> str:
    """A folder is found again from anywhere; a name stays as it is."""
    folder = Path(model).expanduser()
    return str(folder.absolute()) if folder.is_dir() else str(model)


def given_kinds(kinds: Mapping[str, str] | str | None) -> dict[str, str]:
    pairs = (
        [part.rpartition("=")[::2] for part in kinds.split(",")]
        if isinstance(kinds, str)
        else (kinds or {}).items()
    )
    given = {str(name).strip(): str(kind).strip().lower() for name, kind in pairs}
    for name, kind in given.items():
        if not name:
            raise SettingError("Write --kinds as column=kind, such as zip=category,url=ignore.")
        if kind not in KINDS:
            raise SettingError(f"There is no kind of column {kind!r}; {suggest(kind, KINDS)}")
    return given
