"""Items that lie inside a cell: in a list, in a record, or in text such as "a, b, c"."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.arrays import Array
from recsmith.errors import DataError
from recsmith.io import columns, tags
from recsmith.io.cells import is_text, tidy_text
from recsmith.io.sample import MIN_ROWS, Cells, Frame

SEPARATORS = ("|", ";", ",", " ")
MIN_LISTED_SHARE = 0.2
LABEL = r"(?:^|[,;|]) *([A-Za-z][\w ]*):"  # as in "SKU: A1, Qty: 2|SKU: B7, Qty: 1"
PLURAL = re.compile(f"({columns.ITEM}|id|code|name|title)s$|list$|seq(uence)?$|history$")


def unnested(frame: Frame, item: str | None, within: str = "") -> Frame:
    """Records as columns such as `items.sku`, and a row for each element of the list of items."""
    frame = dict(pair for name, column in frame.items() for pair in _fields(name, column))
    inner = [name for name in frame if name.startswith(within)]
    leaves = {leaf: name for name in inner for leaf in _leaves(name, frame[name].type)}
    wanted = [columns.find(list(leaves), item)] if item else columns.usual(list(leaves), "item")
    lists = [leaves[leaf] for leaf in wanted if leaf and tags.is_list(frame[leaves[leaf]])]
    if not lists:
        return frame
    name = max(lists, key=lambda each: len(pc.list_flatten(frame[each])))
    frame = unnested(exploded(frame, name), item, name)
    # Trackers give one item as properties.sku, and several as properties.products.sku.
    for field in [each for each in frame if each.startswith(f"{name}.")]:
        single = name[: name.rfind(".") + 1] + field[len(name) + 1 :]
        if single in frame and columns.tier(single, "item") is not None:
            both = (frame[each].cast(pa.large_string()) for each in (field, single))
            frame[field] = frame[single] = pc.coalesce(*both)
    return frame


def exploded(frame: Frame, name: str) -> Frame:
    """A row for each element of a column of lists, and of the lists that run beside it.

    An empty list keeps its row, which is then counted as one with no item.
    """
    lengths = _lengths(frame[name])
    rows = np.repeat(np.arange(len(lengths)), np.maximum(lengths, 1))
    is_empty = lengths[rows] == 0
    elements = pa.array(np.cumsum(~is_empty) - 1, mask=is_empty)
    result = {}
    for other, column in frame.items():
        if tags.is_list(column) and np.array_equal(_lengths(column), lengths):
            result[other] = pc.list_flatten(column).take(elements)
        elif not (tags.is_list(column) and pa.types.is_nested(column.type.value_type)):
            result[other] = column.take(rows)  # other lists of records would only fill the memory
    return result


def parsed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lists or records that a text file holds as JSON, or as Python prints them."""
    texts = tidy_text(column).to_pylist()
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, OverflowError, pa.ArrowException):
            return pa.chunked_array([pa.array([text and parse(text) for text in texts])])
    return column


def separator(cells: Cells, name: str, is_sure: bool) -> str | None:
    """What parts the items in the cells of a column, if they hold several.

    Titles have commas too, but their parts keep their places: "Tea, large" and "Jam, large".
    """
    if not is_text(cells.column) or (cells.as_numbers is not None and not is_sure):
        return None
    labels = re.findall(LABEL, cells.values.iloc[0]) if len(cells.values) else []
    if len(labels) > 1 and (known := columns.usual(labels, "item")):
        return known[0] + ":"
    is_bracketed = cells.share(r"[\[{].*[]}]") == 1
    is_plural = bool(PLURAL.search(columns.plain(name)))
    for mark in SEPARATORS:
        if not (several := cells.values.str.contains(mark, regex=False)).any():
            continue
        if is_sure or is_bracketed:
            return mark
        if several.mean() < MIN_LISTED_SHARE or (mark == " " and cells.share(r"(\S*\d\S* *)+") < 1):
            continue
        lists = split(pa.chunked_array([pa.array(cells.values.unique())]), mark).to_pylist()
        first = {each[0] for each in lists if each}
        later = [part in first for each in lists for part in each[1:]]
        is_mixed = len(later) >= MIN_ROWS and np.mean(later) > MIN_LISTED_SHARE
        if is_plural or (is_mixed and (len(set(map(len, lists))) > 1 or np.mean(later) > 0.6)):
            return mark
    return "," if is_sure else None


def split(column: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Text as lists, without the brackets around it or quotes around its parts."""
    if pa.types.is_nested(column.type):
        raise DataError(f"A column holds {column.type!s:.80}, and not lists; choose another.")
    texts = pc.replace_substring_regex(tidy_text(column), r"(?s)^[\[{](.*)[\]}]$", r"\1")
    rows, parts = tags.split_tags(texts, "[,;|]" if mark.endswith(":") else f"[{mark}]")
    if mark.endswith(":"):  # of labelled parts, only the item's
        is_item = np.asarray(pc.starts_with(parts, mark))
        rows, parts = rows[is_item], parts.filter(is_item)
        parts = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(parts, len(mark)))
    parts = pc.replace_substring_regex(parts, r"""^(?:"(.*)"|'(.*)')$""", r"\1\2")
    parts = pc.replace_substring_regex(parts, r"^\d+ ?[x\x{D7}] ", "")  # 2 x tea
    offsets = np.searchsorted(rows, np.arange(len(texts) + 1))
    return pa.chunked_array([pa.LargeListArray.from_arrays(offsets, parts)])


def _lengths(lists: pa.ChunkedArray) -> Array:
    return np.asarray(pc.list_value_length(lists).fill_null(0))


def _fields(name: str, column: pa.ChunkedArray) -> Iterator[tuple[str, pa.ChunkedArray]]:
    if not pa.types.is_struct(column.type):
        yield name, column
        return
    for field, child in zip(column.type, column.flatten(), strict=True):
        yield from _fields(f"{name}.{field.name}", child)


def _leaves(name: str, kind: pa.DataType) -> Iterator[str]:
    """The names that a column would have if nothing in it were nested."""
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _leaves(f"{name}.{field.name}", field.type)
    elif hasattr(kind, "value_field"):
        yield from _leaves(name, kind.value_type)
    else:
        yield name
