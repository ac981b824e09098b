"""Logs of other shapes, turned into a table with a row for each event."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_hexdigest

from recsmith.arrays import Array
from recsmith.data.report import ReadReport
from recsmith.errors import DataError
from recsmith.io import columns, nested, tags
from recsmith.io.catalogue import TOTAL
from recsmith.io.cells import as_text, encode, is_text, read_numbers, tidy_text
from recsmith.io.options import ReadOptions
from recsmith.io.orders import last_where, with_order_cells
from recsmith.io.sample import MIN_ROWS, MOSTLY, Cells, Frame, Sample, sample_of
from recsmith.io.table import BLOCK_HEAD, SAMPLE_ROWS, Header, are_lists, is_nameless

# In these, no column is the item.
WITHOUT_ITEM_COLUMN = ("baskets", "histories", "matrix", "blocks")
MIN_MATRIX_COLUMNS, OUTER_COLUMNS = 5, 100
MATRIX_CELL = r"(?i)-?\d+([.,]\d+)?(e[-+]\d+)?|true|false|t|x|y|n|yes|no"
NOT_RATED = 99  # in a matrix whose other values are at most 10
NO_EVENT = f"(?i)|0|{NOT_RATED}|false|no?"
MAX_LONG_ROW_SHARE = 0.1


def header_for(options: ReadOptions, first: ReadReport) -> Header:
    """A layout says whether there is one, and so does a first file that had none."""
    layout = options.layout or first.layout
    if options.header is not None or layout == "matrix":
        return options.header is not False
    return "named" if first.is_headerless or layout in WITHOUT_ITEM_COLUMN else None


def reshaped(sample: Sample, options: ReadOptions, first: ReadReport) -> tuple[str, Sample]:
    """The layout, and the table with its items in a column and each order's cells on every line."""
    given, layout = options.named_columns(), options.layout or first.layout
    if options.layout == "events":
        return "events", sample
    has_both = all(sample.named(given, role) for role in ("user", "item"))
    if layout not in WITHOUT_ITEM_COLUMN or (first.columns and has_both and not sample.is_bare):
        layout = _detected(sample, given)
    if layout in ("baskets", "histories"):
        sample = _from_lists(sample, given, layout, is_later=bool(first.columns))
    elif layout == "matrix":
        sample = _from_matrix(sample, given, options.decimal, is_later=bool(first.columns))
    elif layout == "blocks":
        sample = _from_blocks(sample)
    elif layout == "nested":
        frame, unreadable = sample.whole()
        for name in frame:
            if is_text(frame[name]) and sample[name].are_nested:
                frame[name] = nested.parsed(frame[name])
        sample = sample_of(nested.unnested(frame, given.get("item")), sample.table, unreadable)
    elif filled := with_order_cells(sample, given, "orders" in (options.layout, first.layout)):
        return "orders", filled
    return layout, sample


def with_single_items(
    sample: Sample, roles: dict[str, str], options: ReadOptions, first: ReadReport
) -> tuple[str | None, Sample]:
    """What parts the items that are listed in a cell, if any are, and the table without lists."""
    item, mark = roles["item"], first.separator
    if options.layout == "events":
        return None, sample
    is_single = first.layout == "events" and first.columns.get("item") == item
    if mark is None and (options.layout == "lists" or not is_single):
        mark = nested.separator(sample[item], item, options.layout == "lists")
    if mark is None and not tags.is_list(sample[item].column):
        return None, sample
    frame, unreadable = sample.whole()
    if mark is not None and not tags.is_list(frame[item]):
        counts = {n: sample[n].texts.str.count(re.escape(mark)) for n in roles.values()}
        for name in counts:  # ratings or times may be listed beside the items
            if name == item or (counts[item].any() and counts[name].equals(counts[item])):
                frame[name] = nested.split(frame[name], mark)
    if "title" in roles and not tags.is_list(frame[roles["title"]]):
        del roles["title"]  # it is that of no single item
    return mark, sample_of(nested.exploded(frame, item), sample.table, unreadable)


def _detected(sample: Sample, given: Mapping[str, str]) -> str:
    user, item = sample.named(given, "user"), sample.named(given, "item")
    if sample.is_bare and not given.keys() & {"user", "item"}:
        return _of_bare_rows(sample)
    is_sure = user and item and ("item" in given or columns.tier(item, "item") == 0)
    if is_sure and not any(sample[name].are_nested for name in (user, item) if name):
        return "events"
    if any(sample[name].are_nested for name in _outer(sample.names)):
        return "nested"
    if len(_numbered(sample.names)) > 1:
        return "histories" if user else "baskets"
    return "matrix" if "item" not in given and _is_matrix(sample, given) else "events"


def _outer(names: list[str]) -> list[str]:
    """The columns that are looked at. Of thousands, those in the middle are all items."""
    return list(dict.fromkeys([*names[:OUTER_COLUMNS], *names[-OUTER_COLUMNS:]]))


def _numbered(names: Sequence[str]) -> list[str]:
    return [name for name in names if columns.NUMBERED.fullmatch(columns.plain(name))]


def _of_bare_rows(sample: Sample) -> str:
    """Without a header, the rows may be lists of items, or blocks below the line of their item."""
    heads = sample[sample.names[0]]
    if len(heads.values) and BLOCK_HEAD.fullmatch(heads.values.iloc[0]):
        return "blocks"
    if len(sample.names) > 2 * MIN_MATRIX_COLUMNS and _is_dense_matrix(sample):
        readings = {"a row is a user and a column an item": "--layout matrix --no-header"}
        readings["the first row names the items"] = "--layout matrix"
        raise sample.question("The table looks like one of users x items", readings)
    cells = [sample[name] for name in sample.names[:OUTER_COLUMNS]]
    texts = [each.texts[:SAMPLE_ROWS] for each in cells]
    readings = {"a row is a basket": "--layout baskets"}
    readings["it is a user, and then their items"] = "--layout histories"
    if not are_lists([list(row) for row in zip(*texts, strict=True)]):
        if sample.n_unreadable > max(MAX_LONG_ROW_SHARE * len(heads.column), 5):
            readings["the longer rows are faulty"] = "--layout events"
            raise sample.question("The rows have very different lengths", readings)
        return "events"
    second = sample[sample.names[1]].values
    is_among_items = heads.values.isin(second).mean()
    n_cells = np.sum([each.is_filled for each in cells], axis=0)[heads.is_filled]
    if (np.minimum(heads.numbers + 1, len(cells)) == n_cells).mean() > MOSTLY:  # their lengths
        return "baskets"
    if heads.are_row_numbers or (heads.are_unique and is_among_items == 0):
        return "histories"
    if heads.n_distinct < len(heads.values) and is_among_items > 0.25:
        return "baskets"
    raise sample.question("Each row lists several items", readings)


def _is_matrix(sample: Sample, given: Mapping[str, str]) -> bool:
    """Many columns, beside one of users or items, with few values and mostly none."""
    label, names = _matrix_columns(sample, given)
    if label is not None and sample[label].n_distinct < len(sample[label].values):
        return False
    if len(names) < MIN_MATRIX_COLUMNS or sum(map(columns.is_usual, names)) > len(names) / 4:
        return False
    cells = [sample[name] for name in _outer(names)]
    if label is None and any(each.n_distinct > MIN_ROWS for each in cells):  # a column of IDs
        return False
    values = pd.concat([each.texts for each in cells])
    if values.str.fullmatch(NO_EVENT).mean() <= 0.25:
        return False
    others = [each for each in cells if not _holds_marks(each)]
    if 0 < len(others) < len(cells) / 4:
        readings = {"each column of numbers is an item": "--layout matrix"}
        readings["one column holds the items"] = "--item-col NAME"
        raise sample.question("The table looks like one of users x items, with more", readings)
    return not others


def _is_dense_matrix(sample: Sample) -> bool:
    """Lists are padded with empty cells, and a matrix of numbers alone has a mark for "none"."""
    cells = [sample[name] for name in sample.names[2:MIN_ROWS]]
    is_sparse = sum(each.share(NO_EVENT) for each in cells) > len(cells) / 4
    return is_sparse and all(map(_holds_marks, cells))


def _holds_marks(cells: Cells) -> bool:
    return len(cells.values) == 0 or cells.share(MATRIX_CELL) > 0.5


def _matrix_columns(sample: Sample, given: Mapping[str, str]) -> tuple[str | None, list[str]]:
    """The column that names the rows, if any, and the others."""
    nameless = [name for name in sample.names if is_nameless(name)]
    labels = [name for name in nameless if sample[name].filled_share > 0.5]
    first = sample[sample.names[0]]
    if not labels and first.n_distinct == len(first.column) > 2:
        labels = sample.names[:1]
    if user := sample.named(given, "user"):
        labels.append(user)
    elif (item := sample.named(given, "item")) and sample[item].are_unique:
        labels.append(item)
    others = [name for name in sample.names if name not in (*nameless, *labels)]
    return labels[-1] if labels else None, [name for name in others if not re.match(TOTAL, name)]


def _from_matrix(
    sample: Sample, given: Mapping[str, str], decimal: str | None, is_later: bool
) -> Sample:
    label, names = _matrix_columns(sample, given)
    texts_only = {name for name in _outer(names) if not _holds_marks(sample[name])}
    if not (names := [name for name in names if name not in texts_only]):
        raise DataError("No column holds the numbers of a matrix; leave out --layout matrix.")
    frame, unreadable = sample.whole()
    if label is not None and is_text(frame[label]):
        is_total = pc.match_substring_regex(tidy_text(frame[label]), TOTAL).fill_null(False)
        frame = {name: column.filter(pc.invert(is_total)) for name, column in frame.items()}
    coded = encode(_stacked([frame.pop(name) for name in names]))
    texts = pd.Series(as_text(coded.values), dtype="str").str.strip()
    texts = texts.str.replace("(?i)^(true|t|x|y|yes)$", "1", regex=True)
    texts = texts.str.replace("(?i)^(false|n|no)$", "0", regex=True)
    numbers = read_numbers(pa.chunked_array([pa.array(texts)]), "the matrix", decimal)
    is_mark = (numbers == NOT_RATED) & (numbers[numbers > 10] == NOT_RATED).all()
    is_event = np.isfinite(numbers) & (numbers != 0) & ~is_mark
    codes = coded.codes.reshape(len(names), -1)
    is_kept = np.append(is_event, False)[codes]
    if sample.is_bare and np.array_equal(numbers[codes[0]], is_kept[1:].sum(axis=0)):
        is_kept[0] = False  # each row starts with the number of its items
    row, at = np.nonzero(is_kept.T)
    if label is None:
        label = "user"
        frame[label] = _row_names(codes.shape[1], row * len(names) + at if is_later else None)
    is_transposed = label == sample.named(given, "item")
    own = label if is_transposed or label == sample.named(given, "user") else "user"
    events = {
        own: frame[label].take(row),
        "user" if is_transposed else "item": pa.chunked_array([names]).take(at),
        "cell": pa.chunked_array([numbers[codes[at, row]]]),
    }
    return sample_of(events, replace(sample.table, guesses={"rating": "cell"}), unreadable)


def _from_lists(sample: Sample, given: Mapping[str, str], layout: str, is_later: bool) -> Sample:
    """Each row is a basket, or a user and then their items."""
    table, numbered, unreadable = sample.table, _numbered(sample.names), dict[str, int]()
    frame: Frame = {}
    if table.rows and not numbered:
        lists = table.rows()
    else:
        frame, unreadable = sample.whole()
        cells = _stacked([frame.pop(name) for name in numbered or sample.names])
        width = len(numbered or sample.names)
        by_row = np.arange(len(cells)).reshape(width, -1).T.ravel()
        lists = pa.FixedSizeListArray.from_arrays(cells.take(by_row).combine_chunks(), width)
    row, cells = tags.split_tags(lists, "")
    is_filled = np.asarray(pc.not_equal(cells, "nan"))  # how a frame of numbers is padded
    row, cells = row[is_filled], cells.filter(is_filled)
    is_item, is_first = np.ones(len(row), bool), np.diff(row, prepend=-1) > 0
    heads, number = cells.filter(is_first), np.cumsum(is_first) - 1  # blank rows have none
    frame = {name: column.take(row) for name, column in frame.items()}
    if layout == "histories" and not numbered:
        frame["user"], is_item = pa.chunked_array([heads.take(number)]), ~is_first
    elif layout == "baskets":
        if heads.to_pylist() == [str(count - 1) for count in np.bincount(number)]:
            is_item = ~is_first  # each row starts with its length
        frame["user"] = _row_names(len(heads), cells.to_pylist() if is_later else None).take(number)
    frame["item"] = pa.chunked_array([cells])
    frame = {name: column.filter(is_item) for name, column in frame.items()}
    return sample_of(frame, replace(table, typed=False, guesses={}), unreadable)


def _row_names(n_rows: int, content: Array | list[str] | None) -> pa.ChunkedArray:
    """Their numbers from 1. Those of a later file start with a hash of its `content`."""
    prefix = "" if content is None else xxh3_64_hexdigest(str(list(content)).encode()) + "-"
    numbers = pa.array(np.arange(1, n_rows + 1)).cast(pa.string())
    return pa.chunked_array([pc.binary_join_element_wise(prefix, numbers, "")])


def _from_blocks(sample: Sample) -> Sample:
    """A line such as "17:" names the item of the rows below it."""
    frame, unreadable = sample.whole()
    first = tidy_text(frame.pop(sample.names[0]))
    is_head = np.asarray(pc.ends_with(first, ":").fill_null(False))
    if not is_head.any():
        raise DataError("No line such as '17:' starts a block; leave out --layout blocks.")
    items = pc.utf8_rtrim(first, ":").take(last_where(is_head))
    frame = {"user": pa.chunked_array([first]), "item": pa.chunked_array([items]), **frame}
    frame = {name: column.filter(~is_head) for name, column in frame.items()}
    return sample_of(frame, sample.table, unreadable)


def _stacked(parts: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """The columns as text, one below the other."""
    return pa.chunked_array(
        [as_text(chunk) for part in parts for chunk in part.chunks], pa.large_string()
    )
