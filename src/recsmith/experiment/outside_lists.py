"""Judging lists that another library made."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from recsmith.arrays import Indices
from recsmith.data import columns
from recsmith.data.labels import encode_ids
from recsmith.data.numbers import read_numbers
from recsmith.data.sources import open_table, reading
from recsmith.data.split import Split
from recsmith.errors import DataError
from recsmith.evaluation.judge import DEFAULT_K, Evaluation, Judge, cutoffs


def evaluate_lists(
    lists: Any, split: Split, k: int | Iterable[int] = DEFAULT_K, *, repeats: bool = False
) -> Evaluation:
    """Judge lists made elsewhere from `split.train`: a file or frame of user and item.

    Its order is by the column `rank`, else by falling `score`, else that of the rows. A user with
    no list scores 0, and an item that is unknown, seen or listed twice wastes its place.
    """
    ks, judge = cutoffs(k), Judge(split, repeats)
    return judge.evaluate(read_lists(lists, judge, ks[-1]), ks)


def read_lists(lists: Any, judge: Judge, k: int) -> Indices:
    """A row of up to k items for each of the judge's users."""
    with reading(lists):
        table = open_table(lists)
        roles = columns.assign_roles(table.names, {}, ["user", "item"], table.guesses)
        by_name = {columns.plain(name): name for name in table.names}
        order_by = by_name.get("rank") or by_name.get("score")
        loaded = table.load([*roles.values(), *filter(None, [order_by])])
        (users, user), (items, item) = (
            encode_ids(loaded.pop(n), n, table.typed) for n in roles.values()
        )
        order = (
            np.zeros(len(user))
            if order_by is None
            else read_numbers(loaded.pop(order_by), order_by, None)
        )
    loaded.require_every_row("the lists")
    if (unranked := ~np.isfinite(order) & (user >= 0) & (item >= 0)).any():
        raise DataError(
            f"Row {unranked.argmax() + 1:,} of the lists has no {order_by}; correct it."
        )
    row = np.append(judge.users.locate(users), -1)[user]
    column = np.append(judge.items.locate(items), -1)[item]
    if not (row >= 0).any():
        raise DataError(
            "The lists are for none of the test users; check that the IDs are the same."
        )
    by_rank = np.lexsort((order if "rank" in by_name else -order, row))
    row, column = row[by_rank], column[by_rank]
    place = np.arange(len(row)) - np.searchsorted(row, row)
    first = np.unique(row.astype(np.int64) * (len(judge.items) + 1) + column, return_index=True)[1]
    first = first[(row[first] >= 0) & (place[first] < k)]
    matrix = np.full((len(judge.users), min(k, place.max() + 1)), -1, np.int32)
    matrix[row[first], place[first]] = column[first]
    return matrix
