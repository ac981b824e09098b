"""Tables of items or of users: reading them, joining several, and adding later rows."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.arrays import Indices, Mask
from recsmith.data.catalogue import TITLE, Catalogue
from recsmith.data.ids import Ids
from recsmith.data.report import ColumnFormat
from recsmith.data.taking import taken
from recsmith.errors import DataError
from recsmith.io import columns, tags
from recsmith.io.cells import encode_ids, id_format, is_text, tidy_text
from recsmith.io.keys import Listing, key_columns, padding
from recsmith.io.kinds import infer_kind, is_prose, located_images, with_located_images
from recsmith.io.options import as_sources
from recsmith.io.sources import reading
from recsmith.runtime.files import locate
from recsmith.runtime.options import log

TOTAL = r"(?i)^((grand |sub)?totals?|sum|summe|gesamt):?$"

WRITTEN_DATE = r"^\d{1,4}[-/.]\d\d?[-/.]\d{2,4}\b"


class _Part(NamedTuple):
    """The rows of one source, and the position in `ids` of each."""

    ids: Ids
    positions: Indices
    rows: pa.Table
    folder: str | None
    is_headerless: bool


def read_catalogue(
    source: Any,
    role: str,
    id_column: str,
    kinds: Mapping[str, str],
    form: ColumnFormat,
    earlier: Catalogue | None = None,
) -> Catalogue:
    """One table, or a list of them joined by ID. `role` is item or user, and `form` is of the IDs.

    The columns take the names that they have in an `earlier` table.
    """
    known, parts = {} if earlier is None else earlier.spellings, []
    keys = iter(form.get("keys", ()))
    for each in as_sources(source):
        part = _read_part(each, role, next(keys, id_column), form.copy(), known if earlier else {})
        names = columns.respelled(part.rows.column_names, known)
        known = {name: name for name in names} | known
        parts.append(part._replace(rows=part.rows.rename_columns(names)))
    names = list(dict.fromkeys(name for part in parts for name in part.rows.column_names))
    kinds = dict(zip(columns.respelled(list(kinds), known), kinds.values(), strict=True))
    ids = reduce(Ids.union, (part.ids for part in parts))
    owners = np.concatenate([np.append(ids.locate(p.ids), -1)[p.positions] for p in parts])
    rows = parts[0].rows if len(parts) == 1 else _stacked_rows(parts, names, kinds)
    title = _title_column(names, parts[0].is_headerless, earlier) if role == "item" else None
    if title is not None:
        rows = rows.set_column(names.index(title), TITLE, tidy_text(rows[title]))
    attributes, collected = _one_row_each(rows, owners, len(ids), kinds)
    if collected or any(np.count_nonzero(p.positions >= 0) > len(p.ids) for p in parts):
        kept = f"all their values of {', '.join(map(repr, collected))} are kept, and otherwise "
        log.warning(
            "Some %ss have several rows; %sthe last filled cell counts.",
            role,
            kept if collected else "",
        )
    title = earlier.title_column if earlier and earlier.title_column else title
    folder = parts[0].folder if len(parts) == 1 else None
    return Catalogue(ids, attributes, folder=folder, title_column=title)


def read_more(source: Any, role: str, id_column: str, earlier: Catalogue | None) -> Catalogue:
    """More rows for a table, from one source or a list. Its columns keep their names and kinds."""
    if earlier is None:
        return with_located_images(read_catalogue(source, role, id_column, {}, {}))
    form = id_format(earlier.ids.values) | padding(earlier.ids.values)
    added = read_catalogue(source, role, id_column, earlier.kinds, form, earlier)
    return with_located_images(replace(added, kinds=earlier.kinds, models=earlier.models))


def merged(earlier: Catalogue, later: Catalogue) -> Catalogue:
    """Both tables. A row of `later` replaces the one with its ID, in its own columns."""
    ids = earlier.ids.union(later.ids)
    ours, theirs = earlier.attributes_of(ids), later.attributes_of(ids)
    names = later.written_names if earlier.title_column else theirs.column_names
    rows = np.arange(len(ids)) + len(ids) * (later.ids.locate(ids) >= 0)
    cells = dict(zip(ours.column_names, ours.columns, strict=True))
    for name, column in zip(
        columns.respelled(names, earlier.spellings), theirs.columns, strict=True
    ):
        if name in cells:
            column = _stacked(ours[name], column, name, earlier.kinds.get(name)).take(rows)
        cells[name] = column
    title_column = earlier.title_column or later.title_column
    return replace(earlier, ids=ids, attributes=pa.table(cells), title_column=title_column)


def _read_part(
    source: Any, role: str, id_column: str, form: ColumnFormat, attributes: Collection[str]
) -> _Part:
    """What an earlier table had among its `attributes` is not the column of IDs."""
    listing = source if isinstance(source, Listing) else Listing(source, role, [id_column])
    table, cells = listing.table, dict(listing.cells)
    keys = key_columns(table.names, role, id_column)
    key = id_column if id_column in form.get("keys", ()) and id_column in table.names else None
    key = key or next((name for name in keys if name not in attributes), keys[0])
    with reading(listing.source):
        ids, positions = encode_ids(_padded(cells.pop(key), form), key, table.typed, form)
        rows = pa.table(cells if table.typed else {n: tidy_text(c) for n, c in cells.items()})
    listed = np.unique(positions[positions >= 0])  # a dictionary may have values that no row has
    positions = np.where(positions < 0, -1, np.searchsorted(listed, positions)).astype(np.int32)
    path = locate(listing.source)
    folder = str(path.absolute().parent) if isinstance(path, Path) else None
    return _Part(ids.subset(listed), positions, rows, folder, bool(table.guesses))


def _stacked_rows(parts: list[_Part], names: list[str], kinds: Mapping[str, str]) -> pa.Table:
    """With gaps where a part lacks a column, and each image found from its own part's folder."""
    tables = []
    for part in parts:
        own = {n: kinds.get(n) or infer_kind(part.rows[n], n) for n in part.rows.column_names}
        tables.append(located_images(part.rows, own, part.folder))

    def column(name: str) -> pa.ChunkedArray:
        pieces = (
            table[name]
            if name in table.column_names
            else pa.chunked_array([pa.nulls(len(p.positions))])
            for table, p in zip(tables, parts, strict=True)
        )
        return reduce(lambda first, second: _stacked(first, second, name, kinds.get(name)), pieces)

    return pa.table({name: column(name) for name in names})


def _stacked(
    first: pa.ChunkedArray, second: pa.ChunkedArray, name: str, kind: str | None
) -> pa.ChunkedArray:
    """As the wider of their types, as text where a file meets a frame, or as lists of tags."""
    pair = first, second
    with suppress(pa.ArrowTypeError, pa.ArrowInvalid):
        tables = [pa.table({name: column}) for column in pair]
        return pa.concat_tables(tables, promote_options="permissive")[name]
    if not any(pa.types.is_nested(column.type) for column in pair):
        return _stacked(first.cast(pa.large_string()), second.cast(pa.large_string()), name, kind)
    for known, blank in (pair, pair[::-1]):  # an empty column has no type of its own
        if np.asarray(blank.is_null(nan_is_null=True)).all():
            gaps = pa.chunked_array([pa.nulls(len(blank), known.type)])
            both = (known, gaps) if known is first else (gaps, known)
            return pa.chunked_array([*both[0].chunks, *both[1].chunks], known.type)
    elements = [column.type.value_type for column in pair if tags.is_list(column)]
    if not elements or any(pa.types.is_floating(e) or pa.types.is_nested(e) for e in elements):
        raise DataError(
            f"The column {name!r} held {first.type} and now holds {second.type}; give it as before."
        )
    commas = kind == "tags" and not tags.is_list(first)
    separators = tags.SEPARATORS_WITH_COMMA if commas else tags.SEPARATORS
    lists = [tags.as_lists(*tags.split_tags(column, separators), len(column)) for column in pair]
    return _stacked(lists[0], lists[1], name, kind)


def _title_column(names: list[str], is_headerless: bool, earlier: Catalogue | None) -> str | None:
    if TITLE in names:
        return TITLE
    titles = [] if earlier and earlier.title_column else columns.usual(names, TITLE)
    return next(iter(titles or (names if is_headerless else [])), None)


def without_stray_rows(table: Catalogue, known: Ids) -> Catalogue:
    """A total or a remark below the table would otherwise be a new item to recommend."""
    filled = np.zeros(len(table.ids), bool)
    for column in table.attributes.columns:
        filled |= np.asarray(column.is_valid())
    totals = pc.match_substring_regex(table.ids.values.cast(pa.large_string()), TOTAL)
    real = (filled & ~np.asarray(totals)) | (known.locate(table.ids) >= 0)
    return table if real.all() else table.among(table.ids.subset(np.flatnonzero(real)))


def catalogue_from_log(
    items: Ids, positions: Indices, titles: pa.ChunkedArray, threads: int
) -> Catalogue:
    """Each item's most frequent title in the given rows: exports reuse that column for remarks."""
    rows = pa.table({"item": positions, TITLE: tidy_text(titles)}).drop_null()
    counts = rows.group_by(["item", TITLE], use_threads=threads > 1).aggregate([([], "count_all")])
    counts = counts.sort_by([("count_all", "descending"), (TITLE, "ascending")])
    listed, first = np.unique(counts["item"].to_numpy(), return_index=True)
    return Catalogue(items.subset(listed), counts.select([TITLE]).take(first))


def _padded(ids: pa.ChunkedArray, form: ColumnFormat) -> pa.ChunkedArray:
    if "width" not in form:
        return ids
    texts = pc.replace_substring_regex(tidy_text(ids), r"^0*(\d+)(\.0+)?$", r"\1")
    padded = pc.utf8_lpad(texts, form["width"], "0")
    return pa.chunked_array([pc.if_else(pc.utf8_is_digit(texts), padded, texts)])


def _one_row_each(
    table: pa.Table, owners: Indices, n_ids: int, kinds: Mapping[str, str]
) -> tuple[pa.Table, list[str]]:
    """A row for each position in `owners`, and the columns whose values were collected."""
    listed = np.flatnonzero(owners >= 0)
    if len(listed) == n_ids and table.num_columns:
        return table.take(listed[np.argsort(owners[listed])]), []
    result, collected = {}, []
    for name, column in zip(table.column_names, table.columns, strict=True):
        filled = np.flatnonzero(_is_filled(column) & (owners >= 0))
        last = np.full(n_ids, -1)
        np.maximum.at(last, owners[filled], filled)
        result[name] = taken(column, last)
        if len(filled) == np.count_nonzero(last >= 0):
            continue
        cells = column.take(filled)
        kind = kinds.get(name) or infer_kind(cells, name)
        if name == TITLE or kind in ("number", "image", "vector") or not _holds_labels(cells):
            continue
        if cells.equals(column.take(last[owners[filled]])):
            continue
        is_running_text = not tags.is_list(cells) and (kinds.get(name) == "text" or is_prose(cells))
        result[name] = _collected(cells, owners[filled], n_ids, kind, is_running_text)
        collected.append(name)
    return pa.table(result), collected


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
