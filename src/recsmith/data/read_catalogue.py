"""Reading a table of items or of users."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.arrays import Indices
from recsmith.data import columns
from recsmith.data.catalogue import TITLE, Catalogue
from recsmith.data.ids import Ids
from recsmith.data.kinds import with_located_images
from recsmith.data.labels import encode, encode_ids
from recsmith.data.options import absolute_path
from recsmith.data.sources import open_table, reading
from recsmith.errors import DataError
from recsmith.runtime.threads import thread_count

TOTAL = r"(?i)^((grand |sub)?totals?|sum|summe|gesamt):?$"


def read_catalogue(source: Any, role: str, id_column: str) -> Catalogue:
    """`role` is item or user. Where one is listed twice, its first row counts."""
    with reading(source):
        table = open_table(source, hints=[id_column, "id"])
        key = _key_column(table.names, role, id_column)
        loaded = table.load(table.names)
        if broken := sum(loaded.unreadable.values()):
            raise DataError(
                f"{broken:,} rows of the {role}s table have more cells than it has columns; "
                "put quotes around titles that hold the delimiter."
            )
        items, positions = encode_ids(loaded.pop(key), key, table.typed)
        names = [name for name in table.names if name != key]
        titles = columns.usual(names, TITLE) or (names if table.guesses else [])
        title = titles[0] if titles and role == "item" else None
        attributes = {}
        for name in names:
            column = loaded.pop(name)
            if name == title or not table.typed:
                column = tidy_text(column)
            attributes[TITLE if name == title else name] = column
    listed, first = np.unique(positions, return_index=True)
    rows = first[listed >= 0]
    taken = {name: column.take(rows) for name, column in attributes.items()}
    path = absolute_path(source)
    return Catalogue(
        items.subset(listed[listed >= 0]),
        pa.table(taken),
        folder=path and str(Path(path).parent),
        title_column=title,
    )


def read_more(source: Any, role: str, id_column: str, earlier: Catalogue | None) -> Catalogue:
    """More rows for a table, whose columns keep their kinds."""
    added = read_catalogue(source, role, id_column)
    if earlier is not None:
        added = replace(added, kinds=earlier.kinds, models=earlier.models)
    return with_located_images(added)


def without_stray_rows(table: Catalogue, known: Ids) -> Catalogue:
    """A total or a remark below the table would otherwise be a new item to recommend."""
    filled = np.zeros(len(table.ids), bool)
    for column in table.attributes.columns:
        filled |= np.asarray(column.is_valid())
    totals = pc.match_substring_regex(table.ids.values.cast(pa.large_string()), TOTAL)
    real = (filled & ~np.asarray(totals)) | (known.locate(table.ids) >= 0)
    return table if real.all() else table.among(table.ids.subset(np.flatnonzero(real)))


def catalogue_from_log(items: Ids, positions: Indices, titles: pa.ChunkedArray) -> Catalogue:
    """Each item's most frequent title in the given rows: exports reuse that column for remarks."""
    rows = pa.table({"item": positions, TITLE: tidy_text(titles)}).drop_null()
    counts = rows.group_by(["item", TITLE], use_threads=thread_count() > 1).aggregate(
        [([], "count_all")]
    )
    counts = counts.sort_by([("count_all", "descending"), (TITLE, "ascending")])
    listed, first = np.unique(counts["item"].to_numpy(), return_index=True)
    return Catalogue(items.subset(listed), counts.select([TITLE]).take(first))


def tidy_text(column: pa.ChunkedArray) -> pa.Array:
    """The column as trimmed text, with nulls for blanks."""
    coded = encode(column)
    texts = pc.utf8_trim_whitespace(coded.values.cast(pa.large_string()))
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    return texts.take(pa.array(coded.codes, mask=coded.codes < 0))


def _key_column(names: Sequence[str], role: str, id_column: str) -> str:
    same = [name for name in names if columns.plain(name) == columns.plain(id_column)]
    by_name = [
        name for name in columns.usual(names, role) if name not in columns.usual(names, TITLE)
    ]
    ids = [name for name in names if columns.plain(name) == "id"]
    return next(iter((not id_column.isdecimal() and same) or by_name or ids or names))
