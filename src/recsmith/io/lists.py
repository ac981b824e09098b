"""Reading lists of items: plain ones for filters, and ranked ones that another library made."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from recsmith.arrays import Doubles, Indices
from recsmith.data.ids import Ids, id_text
from recsmith.errors import DataError
from recsmith.io import columns
from recsmith.io.cells import encode_ids, read_numbers
from recsmith.io.sources import open_table, reading

RANKS = ("rank", "ranking", "rnk", "position", "pos")
# The last words in the names of scores, the clearest first. A distance is best when it is low.
SCORES = (
    "score scores",
    "prediction predicted pred relevance similarity probability proba prob logit confidence "
    "affinity est yhat distance dist",
    "rating",
)


class Rankings(NamedTuple):
    """A row for each entry of a list. `keys` sort a user's rows, the weightiest key first."""

    users: Ids
    items: Ids
    user: Indices
    item: Indices
    keys: list[Doubles]


def read_rankings(source: Any) -> Rankings:
    with reading(source):
        table = open_table(source)
        roles = columns.assign_roles(table.names, {}, ["user", "item"], table.guesses)
        others = [name for name in table.names if name not in roles.values()]
        others = [name for name in others if _tier(name) is not None or not columns.is_usual(name)]
        loaded = table.load([*roles.values(), *others])
        loaded.require_every_row("the lists")
        (users, user), (items, item) = (
            encode_ids(loaded.pop(name), name, table.typed) for name in roles.values()
        )
        whole, numbers = (user >= 0) & (item >= 0), {}
        for name in others:
            try:
                if (column := loaded.pop(name)).type != pa.bool_():
                    numbers[name] = read_numbers(column, name, None)[whole]
            except DataError:
                if columns.plain(name) in ("rank", "score"):
                    raise
    user, item = user[whole], item[whole]
    keys = _keys(numbers, user, item, bool(table.guesses))
    for name, key in list(keys.items())[:1]:
        if (gaps := ~np.isfinite(key)).any():
            row = np.flatnonzero(whole)[gaps][0] + 1
            raise DataError(f"Row {row:,} of the lists has no {name}; correct it.")
    return Rankings(users, items, user, item, list(keys.values()) or [np.arange(float(len(user)))])


def _keys(
    numbers: dict[str, Doubles], user: Indices, item: Indices, headerless: bool
) -> dict[str, Doubles]:
    """The rank and the score, as far as there are any, each with the best value lowest."""

    def varies(name: str, within: Indices) -> bool:
        return bool((pd.Series(numbers[name]).groupby(within).nunique() > 1).any())

    def falls(name: str) -> bool:
        return not (pd.Series(numbers[name]).groupby(user).diff() > 0).any()

    def is_rank(name: str) -> bool:
        places = pd.Series(numbers[name]).groupby(user).rank() - 1
        return np.array_equal(places, numbers[name] - numbers[name].min())

    # Under a loose name such as avg_rating, one value for each item is an attribute of it.
    ranks = [name for name in numbers if columns.plain(name) in RANKS][:1]
    scores = [
        name
        for name in numbers
        if _tier(name) is not None and (len(_words(name)) == 1 or varies(name, item))
    ]
    scores = [name for name in scores if columns.plain(name) == "score"] or [
        name for name in scores if _tier(name) == min(_tier(other) or 0 for other in scores)
    ]
    if not (ranks or scores):
        rising = {name for name, values in numbers.items() if (np.diff(values) > 0).all()}
        unnamed = [name for name in numbers if varies(name, user) and name not in rising]
        ranks = [name for name in unnamed if is_rank(name)][:1]
        scores = [name for name in unnamed if headerless or falls(name)] if not ranks else []
        unclear = [name for name in unnamed if varies(name, item) or _tier(name) == 0]
        if unclear and not (ranks or scores):
            raise _unclear(unclear)
    if len(scores) > 1 and not ranks:
        raise _unclear(scores)
    signs = {name: 1 if "dist" in columns.plain(name) else -1 for name in scores[:1]}
    return {name: sign * numbers[name] for name, sign in (dict.fromkeys(ranks, 1) | signs).items()}


def _tier(name: str) -> int | None:
    last = "".join(_words(name)[-1:])
    return next((at for at, words in enumerate(SCORES) if last in words.split()), None)


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _unclear(names: Sequence[str]) -> DataError:
    return DataError(
        f"Cannot tell whether the lists are ordered by {' or '.join(map(repr, names))}; name one "
        "column rank or score, or leave out all but the user and the item."
    )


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
