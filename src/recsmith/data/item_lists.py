"""Lists of items that a caller gives by ID: for everyone, or user by user."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from recsmith.arrays import Floats
from recsmith.data.history import Events
from recsmith.data.ids import Ids
from recsmith.data.interactions import LARGEST_WEIGHT
from recsmith.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

    #: IDs for everyone, a mapping from users to IDs, or a frame with `item` and perhaps `user`.
    ItemList = Iterable[Any] | Mapping[Any, Iterable[Any]] | pd.DataFrame


def as_list(ids: Any) -> list[Any]:
    """One ID or many, as a list."""
    if isinstance(ids, list):
        return ids
    if hasattr(ids, "to_pylist"):
        return list(ids.to_pylist())
    return [ids] if isinstance(ids, str | bytes) or not isinstance(ids, Iterable) else list(ids)


def listed_events(lists: Sequence[Any], items: Ids) -> tuple[Events, list[Any]]:
    """The items as events of a user for each list, and the IDs that are not among `items`.

    Where a list is a dict, its values become the `weight`, which is NaN for the other lists.
    """
    given = [_by_item(each, items) for each in lists]
    lists = [as_list(each) for each in given]
    flat = list(chain.from_iterable(lists))
    found = items.find(flat)
    known = found >= 0
    rows = np.repeat(np.arange(len(lists), dtype=np.int32), [len(each) for each in lists])
    try:
        unknown = list(dict.fromkeys(flat[at] for at in np.flatnonzero(~known)))
    except TypeError:
        raise DataError("An item is a list, not an ID; give lists by user as a dict.") from None
    weight = None
    if any(isinstance(each, Mapping) for each in given):
        weight = np.concatenate([*map(_values, given, map(len, lists))])[known]
    return Events(rows[known], found[known], weight=weight), unknown


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "__arrow_c_stream__")


def by_key(lists: Any) -> Any:
    """A pandas Series of lists, as `groupby` gives it, becomes a dict. Anything else stays."""
    if not _is_series(lists) or len(lists) == 0:
        return lists
    is_keyed = lists.index.name is not None or lists.index.dtype.kind not in "iu"
    return lists.to_dict() if is_keyed and np.ndim(lists.iloc[0]) else lists


def _by_item(history: Any, items: Ids) -> Any:
    """So does a Series of numbers whose index names items."""
    if isinstance(history, list) or not _is_series(history):
        return history
    is_named = history.index.name is not None or history.index.dtype.kind not in "iu"
    is_values = is_named and history.dtype.kind in "iuf" and (items.find(history.index) >= 0).any()
    return history.to_dict() if is_values else history


def _is_series(value: Any) -> bool:
    return hasattr(value, "iloc") and value.ndim == 1


def _values(items: Any, length: int) -> Floats:
    if not isinstance(items, Mapping):
        return np.full(length, np.nan, np.float32)
    for item, value in items.items():
        if value is not None and not (
            isinstance(value, Real | np.bool_) and abs(float(value)) <= LARGEST_WEIGHT
        ):
            raise DataError(
                f"The item {item!r} has the value {value!r}; give numbers up to "
                f"{LARGEST_WEIGHT:g}, or a list of items."
            )
    return np.array(list(items.values()), np.float32)
