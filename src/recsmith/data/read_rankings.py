"""Reading ranked lists that another library made: who, what, and in which order."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from recsmith.arrays import Doubles, Indices
from recsmith.data import columns
from recsmith.data.ids import Ids
from recsmith.data.labels import encode_ids
from recsmith.data.numbers import read_numbers
from recsmith.data.sources import open_table, reading
from recsmith.errors import DataError

# Words in the names of columns. A sign makes the best value the lowest.
RANKS = ("rank", "ranking", "rnk", "position")
SCORE_WORDS = (
    "score scores prediction predicted pred relevance similarity probability proba prob logit "
    "confidence affinity rating est yhat"
)
SCORES = dict.fromkeys(SCORE_WORDS.split(), -1) | {"distance": 1, "dist": 1}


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
        signs = _ordering_columns(others)
        unnamed = [] if signs else [name for name in others if not columns.is_usual(name)]
        loaded = table.load([*roles.values(), *signs, *unnamed])
        loaded.require_every_row("the lists")
        (users, user), (items, item) = (
            encode_ids(loaded.pop(name), name, table.typed) for name in roles.values()
        )
        whole = (user >= 0) & (item >= 0)
        keys = {name: signs[name] * read_numbers(loaded.pop(name), name, None) for name in signs}
        numeric = {}
        for name in unnamed:
            column = loaded.pop(name)
            with suppress(DataError):  # it holds no numbers
                if column.type != pa.bool_():
                    numeric[name] = read_numbers(column, name, None)
    for name, numbers in numeric.items():
        if sign := _direction(numbers[whole], user[whole], name, bool(table.guesses)):
            keys[name] = sign * numbers
    for name, key in keys.items():
        if (gaps := ~np.isfinite(key) & whole).any():
            raise DataError(f"Row {gaps.argmax() + 1:,} of the lists has no {name}; correct it.")
    if len(keys) > 1 and not signs:
        raise _unclear(list(keys))
    order = [key[whole] for key in keys.values()] or [np.flatnonzero(whole).astype(float)]
    return Rankings(users, items, user[whole], item[whole], order)


def _ordering_columns(names: Sequence[str]) -> dict[str, int]:
    """The rank and the score, as far as there are any, each with its sign."""
    found: dict[str, int] = {}
    for signs in (dict.fromkeys(RANKS, 1), SCORES):
        by_word = {n: signs[w] for n in names for w in _words(n) if w in signs and n not in found}
        exact = [name for name in by_word if columns.plain(name) in ("rank", "score")]
        if len(matches := exact or list(by_word)) > 1 and not found:
            raise _unclear(matches)
        found |= {name: by_word[name] for name in matches if len(matches) == 1}
    return found


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _direction(numbers: Doubles, user: Indices, name: str, headerless: bool) -> int:
    """1 for ranks and -1 for scores, by the values; 0 for a column that does not order a list."""
    by_user = pd.Series(numbers).groupby(user)
    if (by_user.nunique() <= 1).all():
        return 0
    if np.array_equal(by_user.rank() - 1, numbers - np.nanmin(numbers)):
        return 1
    if headerless or not (by_user.diff() > 0).any():
        return -1
    raise _unclear([name])


def _unclear(names: Sequence[str]) -> DataError:
    return DataError(
        f"Cannot tell whether the lists are ordered by {' or '.join(map(repr, names))}; name one "
        "column rank or score, or leave out all but the user and the item."
    )
