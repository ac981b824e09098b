"""Cells that hold several values: lists, or text such as Action|Comedy."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.arrays import Indices

SEPARATORS = "[|;]"
# A comma is as often a part of a value, so it counts only in a column of the kind tags.
SEPARATORS_WITH_COMMA = "[|;,]"


def is_list(column: pa.ChunkedArray | pa.Array) -> bool:
    return hasattr(column.type, "value_field")


def flattened(lists: pa.ChunkedArray | pa.Array) -> tuple[Indices, pa.ChunkedArray | pa.Array]:
    """Every element, and the row that it is in."""
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    return np.repeat(np.arange(len(lists), dtype=np.int32), lengths), pc.list_flatten(lists)


def split_tags(
    column: pa.ChunkedArray | pa.Array, separators: str
) -> tuple[Indices, pa.ChunkedArray | pa.Array]:
    """Every tag as trimmed text, and the row that it is in."""
    if not is_list(column):
        column = pc.split_pattern_regex(column.cast(pa.large_string()), separators)
    rows, tags = flattened(column)
    tags = pc.utf8_trim_whitespace(tags.cast(pa.large_string()))
    filled = pc.not_equal(tags, "").fill_null(False)
    return rows[np.asarray(filled)], tags.filter(filled)


def as_lists(rows: Indices, tags: pa.ChunkedArray | pa.Array, n_rows: int) -> pa.ChunkedArray:
    """The distinct tags of each row, in the order given, and a null for a row with none."""
    pairs = pa.table({"row": rows, "tag": tags, "at": np.arange(len(rows))})
    pairs = pairs.group_by(["row", "tag"], use_threads=False).aggregate([("at", "min")])
    pairs = pairs.sort_by([("row", "ascending"), ("at_min", "ascending")])
    offsets = np.searchsorted(pairs["row"].to_numpy(), np.arange(n_rows + 1))
    empty = pa.array(np.diff(offsets) == 0)
    values = pairs["tag"].combine_chunks()
    return pa.chunked_array([pa.LargeListArray.from_arrays(offsets, values, mask=empty)])
