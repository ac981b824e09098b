"""From a question in the user's own IDs to a `Request` by position."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recsmith.arrays import Array, Mask
from recsmith.data.ids import Ids, id_text
from recsmith.data.item_lists import as_list, listed_events
from recsmith.data.recency import Weighting
from recsmith.errors import SettingError
from recsmith.kernels.rows import Rows
from recsmith.scoring.scorer import Request


@dataclass(frozen=True, eq=False)
class Audience:
    """The users whom a model knows: their weighted histories, and what they rated low."""

    users: Ids
    weightings: tuple[Weighting, ...]
    views: tuple[Rows, ...]  # the histories under each weighting
    dislikes: Rows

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
    """Starts as whom to rank for, and narrows by one filter after another."""

    def __init__(self, audience: Audience, items: Ids, users: Any, histories: Any) -> None:
        self.audience, self.items = audience, items
        self.unknown: list[Any] = []
        self.names: list[Any] | None = None  # None: every user
        if histories is not None:
            if isinstance(histories, Mapping):
                self.names, histories = list(histories), histories.values()
            histories = as_list(histories)
            if not all(
                hasattr(each, "__iter__") and not isinstance(each, str) for each in histories
            ):
                raise SettingError('histories is a list of lists of items, such as [["a", "b"]].')
            self.names = self.names or list(range(len(histories)))
            fresh, self.unknown = listed_events(histories, items)
        if users is not None:
            self.names = as_list(users)
            positions = audience.users.find(self.names)
        elif histories is not None:
            positions = np.full(len(histories), -1, np.int32)
        else:
            positions = audience.users.natural_order().astype(np.int32)
        views = tuple(view.take(positions) for view in audience.views)
        if histories is not None:
            if len(histories) != len(positions):
                raise SettingError(
                    "Given both users and histories, there must be one history a user."
                )
            views = tuple(
                w.extended(
                    view,
                    fresh.select(fresh.item < view.width),
                    audience.top_rating if w.ratings else 1,
                )
                for w, view in zip(audience.weightings, views, strict=True)
            )
        self.request = Request(views, positions, audience.dislikes.take(positions))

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

    def block(self, rows: Rows) -> None:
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

    def _rows(self, lists: dict[str, Any] | list[Any]) -> tuple[Rows, list[Any]]:
        each = [lists]
        if isinstance(lists, dict):
            names = self.labels(np.arange(len(self.request.users)))
            each = [lists.get(id_text(name), ()) for name in names]
        events, unknown = listed_events(each, self.items)
        return events.pairs((len(each), len(self.items))), unknown
