"""Exports of orders, which fill the cells of a whole order on its first line only."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from recsmith.arrays import Array, Mask
from recsmith.io import columns
from recsmith.io.cells import encode
from recsmith.io.sample import MOSTLY, Cells, Sample, sample_of


def order_key(sample: Sample) -> str | None:
    """The column that tells the orders. Shops also call it the order's name, as in #1001."""
    has_lines = any(columns.plain(name).startswith("lineitem") for name in sample.names)
    names = [
        name
        for name in sample.names
        if columns.plain(name) in ("name", "order")
        and sample[name].share(r".*\d.*" if has_lines else r"#\S*\d\S*") > MOSTLY
    ]
    return next(iter(columns.usual(sample.names, "basket") or names), None)


def with_order_cells(sample: Sample, given: Mapping[str, str], is_sure: bool) -> Sample | None:
    """The table with those cells on every line, or None if it is no such export."""
    user, time = sample.named(given, "user"), sample.named(given, "time")
    marks = [name for name in (user, time, *columns.ranked(sample.names, "status")) if name]
    if sample.is_bare or all(sample[name].is_filled.all() for name in marks):
        return None
    key = sample.named(given, "basket") or order_key(sample)
    if key and sample[key].filled_share > 0.9:
        marks = [name for name in marks if _is_once_an_order(sample[name], sample[key])]
        if not marks:
            return None
    else:
        key, marks = None, [name for name in (user, time, key) if name]
        item = sample.named(given, "item")
        if not (user and (is_sure or (item and _are_continued(sample, marks, sample[item])))):
            return None
    frame, unreadable = sample.whole()
    filled = {name: Cells(column).is_filled for name, column in frame.items()}
    is_head = np.logical_or.reduce([filled[name] for name in marks])
    if key is None:
        heads = last_where(is_head)
    else:
        order = pd.Series(encode(frame[key]).codes).where(filled[key])
        own = pd.Series(np.arange(len(order)))
        heads = own.where(is_head).groupby(order).transform("first").fillna(own).to_numpy(int)
        heads = np.where(is_head, own, heads)
    is_continued = heads != np.arange(len(heads))
    for name, column in frame.items():
        if not filled[name][is_continued].any() and columns.tier(name, "item") is None:
            frame[name] = column.take(heads)
    return sample_of(frame, sample.table, unreadable)


def _is_once_an_order(cells: Cells, key: Cells) -> bool:
    orders = pd.Series(cells.is_filled)[key.is_filled].groupby(key.values).agg(["sum", "size"])
    return bool(orders["sum"].max() == 1 and orders["sum"][orders["size"] > 1].any())


def _are_continued(sample: Sample, marks: Sequence[str], item: Cells) -> bool:
    """Whether lines without a user lack the order and time too, which those of guests do not."""
    user, *others = (sample[name].is_filled[item.is_filled] for name in marks)
    if len(user) == 0 or not user[0] or user.mean() > 0.9:
        return False
    if others:
        return bool(np.logical_or.reduce([user, *others]).mean() < 0.9)
    if sample[marks[0]].are_unique and user.mean() < 0.5:
        readings = {"those rows belong to the user above": "--layout orders"}
        readings["they are of guests"] = "--layout events"
        raise sample.question(f"Most rows have no {marks[0]!r}", readings)
    return False


def last_where(mask: Mask) -> Array:
    """For each row, the last one up to it in which `mask` holds."""
    return np.maximum.accumulate(np.where(mask, np.arange(len(mask)), 0))
