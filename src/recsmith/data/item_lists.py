"""Lists of items that a caller gives by ID: for everyone, or user by user."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from recsmith.data import columns
from recsmith.data.ids import Ids, id_text
from recsmith.data.interactions import Events
from recsmith.data.labels import encode_ids
from recsmith.data.sources import open_table, reading
from recsmith.errors import DataError

#: IDs for everyone, a mapping from users to IDs, or a frame with `item` and perhaps `user`.
ItemList = Iterable[Any] | Mapping[Any, Iterable[Any]] | pd.DataFrame


def as_list(ids: Any) -> list[Any]:
    """One ID or many, as a list."""
    if hasattr(ids, "to_pylist"):
        return list(ids.to_pylist())
    return [ids] if isinstance(ids, str | bytes) or not isinstance(ids, Iterable) else list(ids)


def listed_events(lists: Sequence[Any], items: Ids) -> tuple[Events, list[Any]]:
    """The items as events of a user for each list, and the IDs that are not among `items`."""
    lists = [as_list(each) for each in lists]
    flat = list(chain.from_iterable(lists))
    found = items.find(flat)
    known = found >= 0
    rows = np.repeat(np.arange(len(lists), dtype=np.int32), [len(each) for each in lists])
    unknown = list(dict.fromkeys(flat[at] for at in np.flatnonzero(~known)))
    return Events(rows[known], found[known]), unknown


def by_user(given: ItemList) -> dict[str, Any] | list[Any]:
    """The lists by the text of each user's ID, or the one list for everyone."""
    if hasattr(given, "columns") and hasattr(given, "__arrow_c_stream__"):
        return read_item_list(given)
    if isinstance(given, Mapping):
        return {id_text(user): items for user, items in given.items()}
    return as_list(given)


def read_item_list(source: Any) -> dict[str, Any] | list[Any]:
    """Read a table with a column of items, and one of users if the lists differ by user."""
    with reading(source):
        table = open_table(source, hints=["id"])
        users, items = columns.usual(table.names, "user"), columns.usual(table.names, "item")
        if len(table.names) == 1 and not (table.typed or table.guesses or items):
            if columns.plain(table.names[0]) != "id":  # a lone column of words has no header
                table = open_table(source, header=False)
        elif table.guesses and len(table.names) > 1:
            users, items = table.names[:1], table.names[1:2]
        names = [*users[:1], next(iter(items or [n for n in table.names if n not in users]), "")]
        if not names[-1] or len(items) > 1:
            raise DataError(f"Cannot tell which of {table.names} holds the items; name it 'item'.")
        loaded = table.load(names)
        if broken := sum(loaded.unreadable.values()):
            raise DataError(
                f"{broken:,} rows of a list of items have too many cells; correct them."
            )
        coded = [encode_ids(loaded.pop(name), name, table.typed) for name in names]
    whole = np.logical_and.reduce([positions >= 0 for _, positions in coded])
    *owners, listed = (ids.values.take(positions[whole]).to_pylist() for ids, positions in coded)
    if not owners:
        return list(listed)
    lists: dict[str, Any] = {}
    for user, item in zip(owners[0], listed, strict=True):
        lists.setdefault(id_text(user), []).append(item)
    return lists
