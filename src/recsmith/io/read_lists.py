"""Reading lists of items from a file or a frame."""

from typing import Any

import numpy as np

from recsmith.data.ids import id_text
from recsmith.errors import DataError
from recsmith.io import columns
from recsmith.io.labels import encode_ids
from recsmith.io.sources import open_table, reading


def read_item_list(source: Any) -> dict[str, Any] | list[Any]:
    """Read a table with a column of items, and one of users if the lists differ by user."""
    with reading(source):
        table = open_table(source, hints=["id"])
        users, items = columns.usual(table.names, "user"), columns.usual(table.names, "item")
        if table.guesses and len(table.names) > 1:
            users, items = table.names[:1], table.names[1:2]
        names = [*users[:1], next(iter(items or [n for n in table.names if n not in users]), "")]
        if not names[-1] or len(items) > 1:
            raise DataError(f"Cannot tell which of {table.names} holds the items; name it 'item'.")
        loaded = table.load(names)
        loaded.require_every_row("a list of items")
        coded = [encode_ids(loaded.pop(name), name, table.typed) for name in names]
    whole = np.logical_and.reduce([positions >= 0 for _, positions in coded])
    *owners, listed = (ids.values.take(positions[whole]).to_pylist() for ids, positions in coded)
    if not owners:
        return list(listed)
    lists: dict[str, Any] = {}
    for user, item in zip(owners[0], listed, strict=True):
        lists.setdefault(id_text(user), []).append(item)
    return lists
