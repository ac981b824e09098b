"""Several rows for one item or user, made into one."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.arrays import Indices, Mask
from recsmith.data import tags
from recsmith.data.catalogue import TITLE
from recsmith.data.taking import taken
from recsmith.io.kinds import infer_kind, is_prose
from recsmith.io.labels import tidy_text
from recsmith.io.numbers import is_text

WRITTEN_DATE = r"^\d{1,4}[-/.]\d\d?[-/.]\d{2,4}\b"


def one_row_each(
    table: pa.Table, owners: Indices, n_ids: int, kinds: Mapping[str, str]
) -> tuple[pa.Table, list[str]]:
    """A row for each position in `owners`, and the columns whose values were collected."""
    listed = np.flatnonzero(owners >= 0)
    if len(listed) == n_ids and table.num_columns:
        return table.take(listed[np.argsort(owners[listed])]), []
    columns, collected = {}, []
    for name, column in zip(table.column_names, table.columns, strict=True):
        filled = np.flatnonzero(_is_filled(column) & (owners >= 0))
        last = np.full(n_ids, -1)
        np.maximum.at(last, owners[filled], filled)
        columns[name] = taken(column, last)
        if len(filled) == np.count_nonzero(last >= 0):
            continue
        cells = column.take(filled)
        kind = kinds.get(name) or infer_kind(cells, name)
        if name == TITLE or kind in ("number", "image", "vector") or not _holds_labels(cells):
            continue
        if cells.equals(column.take(last[owners[filled]])):
            continue
        is_running_text = not tags.is_list(cells) and (kinds.get(name) == "text" or is_prose(cells))
        columns[name] = _collected(cells, owners[filled], n_ids, kind, is_running_text)
        collected.append(name)
    return pa.table(columns), collected


def _is_filled(column: pa.ChunkedArray) -> Mask:
    if is_text(column):
        return np.asarray(tidy_text(column).is_valid())
    return ~np.asarray(column.is_null(nan_is_null=True))


def _holds_labels(cells: pa.ChunkedArray) -> bool:
    if tags.is_list(cells):
        return not pa.types.is_nested(cells.type.value_type)
    if is_text(cells):
        return not pc.all(pc.match_substring_regex(tidy_text(cells), WRITTEN_DATE)).as_py()
    return bool(pa.types.is_integer(cells.type) or pa.types.is_dictionary(cells.type))


def _collected(
    cells: pa.ChunkedArray, owners: Indices, n_ids: int, kind: str, is_running_text: bool
) -> pa.ChunkedArray:
    if is_running_text:  # whole sentences would be tags that no two rows share
        texts = tags.as_lists(owners, tidy_text(cells), n_ids)
        return pc.binary_join(texts, pa.scalar(" ", pa.large_string()))
    separators = tags.SEPARATORS_WITH_COMMA if kind == "tags" else tags.SEPARATORS
    rows, values = tags.split_tags(cells, separators)
    return tags.as_lists(owners[rows], values, n_ids)
