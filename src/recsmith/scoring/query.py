"""From a question in the user's own IDs to a `Request` by position."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from recsmith.arrays import Array, Mask
from recsmith.data.ids import Ids, id_text
from recsmith.data.interactions import Events
from recsmith.data.item_lists import as_list, by_key, listed_events
from recsmith.data.recency import Weighting
from recsmith.errors import SettingError, some
from recsmith.kernels.csr import CSR
from recsmith.scoring.scorer import Request


@dataclass(frozen=True, eq=False)
class Audience:
    """The users whom a model knows: their weighted histories, and what they rated low."""

    users: Ids
    weightings: tuple[Weighting, ...]
    views: tuple[CSR, ...]  # the histories under each weighting
    dislikes: CSR

    @cached_property
    def top_rating(self) -> float:
        """What an item of a bare history counts as, for a model of ratings."""
        rated = (
            view
            for weighting, view in zip(self.weightings, self.views, strict=True)
            if weighting.ratings
        )
        return float(next(rated).values.max())


class Query:
    """Starts as whom to rank for, and narrows by one filter after another.

    The values of a history that is a dict are ratings if there is a `min_rating`, and otherwise
    weights, of which a negative one is a dislike.
    """

    def __init__(
        self,
        audience: Audience,
        items: Ids,
        users: Any,
        histories: Any,
        min_rating: float | None = None,
    ) -> None:
        self.audience, self.items = audience, items
        self.unknown: list[Any] = []
        self.warnings: list[str] = []
        self.names, histories = _paired(users, histories)  # no names: every user
        if self.names is None:
            positions = audience.users.natural_order().astype(np.int32)
        elif users is None:
            positions = np.full(len(self.names), -1, np.int32)
        else:
            positions = audience.users.find(self.names)
        views = tuple(view.take(positions) for view in audience.views)
        self.request = Request(views, positions, audience.dislikes.take(positions))
        if histories is not None:
            fresh, self.unknown = listed_events(histories, items)
            self._extend(fresh, min_rating)

    def _extend(self, fresh: Events, min_rating: float | None) -> None:
        """A dislike is never recommended, and takes the place of an earlier like."""
        likes, dislikes, given = fresh, None, fresh.weight
        if given is not None:
            low = given < (0 if min_rating is None else np.float32(min_rating))
            weight = np.nan_to_num(given, nan=1) if min_rating is None else np.ones_like(given)
            likes = replace(fresh, weight=weight).select(~low & (weight > 0))
            dislikes = fresh.select(low).pairs(self.request.blocked.shape)
            self.block(dislikes)
        views = []
        for weighting, view in zip(self.audience.weightings, self.request.views, strict=True):
            events, replaced = likes, dislikes
            if weighting.ratings:
                ratings = np.full(len(fresh), np.nan, np.float32) if given is None else given
                events = replace(fresh, weight=np.nan_to_num(ratings, nan=self.audience.top_rating))
                replaced = fresh.pairs(self.request.blocked.shape)
            view = view if replaced is None else view.without(replaced)
            views.append(weighting.extended(view, events.select(events.item < view.width)))
        self.request = self.request._replace(views=tuple(views))

    def labels(self, rows: Array) -> Any:
        """Who each of `rows` is for: a known user by their ID, others as the caller named them."""
        positions = self.request.users
        if self.names is None or not np.count_nonzero(positions < 0):
            return self.audience.users.labels(positions[rows])
        import pandas as pd

        names = list(self.names)
        for at in np.flatnonzero(positions >= 0):
            names[at] = self.audience.users.values[positions[at]].as_py()
        # Beside a None, pandas would make floats of whole numbers.
        return pd.Series(names, dtype=None if len(set(map(type, names))) == 1 else object).values[
            rows
        ]

    def block(self, rows: CSR) -> None:
        self.request = self.request._replace(blocked=rows.union(self.request.blocked))

    def allow_only(self, allowed: Mask) -> None:
        earlier = self.request.allowed
        self.request = self.request._replace(allowed=allowed & earlier if len(earlier) else allowed)

    def exclude(self, lists: dict[str, Any] | list[Any]) -> None:
        rows, _ = self._rows(lists)
        if isinstance(lists, dict):
            self.block(rows)
        else:
            self.allow_only(rows.column_counts() == 0)

    def allow(self, lists: dict[str, Any] | list[Any], report_unknown: bool = False) -> None:
        """Under lists by user, a user who has none is allowed nothing."""
        rows, unknown = self._rows(lists)
        if report_unknown:
            self.unknown = list(dict.fromkeys([*self.unknown, *unknown]))
        if not isinstance(lists, dict):
            self.allow_only(rows.column_counts() > 0)
            return
        if (earlier := self.request.candidates) is not None:
            rows = rows.select(earlier.find(rows.row_numbers(), rows.indices) >= 0)
        self.request = self.request._replace(candidates=rows)

    def _rows(self, lists: dict[str, Any] | list[Any]) -> tuple[CSR, list[Any]]:
        each = [lists]
        if isinstance(lists, dict):
            names = self.labels(np.arange(len(self.request.users)))
            each = [lists.get(id_text(name), ()) for name in names]
        events, unknown = listed_events([*map(as_list, each)], self.items)
        return events.pairs((len(each), len(self.items))), unknown


def _paired(users: Any, histories: Any) -> tuple[list[Any] | None, list[Any] | None]:
    """Each row's name and history. A dict of histories is matched to users by its keys."""
    if isinstance(users, Mapping):
        raise SettingError("users is a list of IDs; pass a dict of items as histories.")
    names = None if users is None else as_list(users)
    if histories is None:
        return names, None
    histories = by_key(histories)
    if isinstance(histories, Mapping) and names is None:
        names, histories = list(histories), histories.values()
    elif isinstance(histories, Mapping) and names is not None:
        by_name, texts = {id_text(k): v for k, v in histories.items()}, [*map(id_text, names)]
        if others := sorted(by_name.keys() - texts):
            raise SettingError(f"There is a history for {some(others)}, who is not among users.")
        histories = [by_name.get(text, ()) for text in texts]
    histories = as_list(histories)
    if not all(hasattr(each, "__iter__") and not isinstance(each, str) for each in histories):
        raise SettingError('histories is a list of lists of items, such as [["a", "b"]].')
    if names is not None and len(histories) != len(names):
        raise SettingError("Given both users and histories, there must be one history a user.")
    return list(range(len(histories))) if names is None else names, histories
