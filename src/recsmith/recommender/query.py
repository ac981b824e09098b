"""From a question in the user's own IDs to a `Request` by position."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from recsmith.arrays import Array, Indices
from recsmith.data.history import Events, History
from recsmith.data.ids import Ids, id_text
from recsmith.data.item_lists import as_list, by_key, is_frame, listed_events
from recsmith.errors import SettingError, some
from recsmith.kernels.csr import CSR
from recsmith.recommender.state import RecommenderState
from recsmith.runtime.executor import SERIAL, Executor
from recsmith.scoring.scorer import Request


class Question:
    """A request for lists of `items`, which narrows by one filter after another.

    `labels` names some of its rows, and `owners` says whose each list is if that is another name.
    `pasts` are the histories that rules on repeats go by.
    """

    def __init__(
        self,
        request: Request,
        items: Ids,
        labels: Callable[[Array], Any],
        unknown: Iterable[Any] = (),
    ) -> None:
        self.request, self.items, self.labels = request, items, labels
        self.pasts = [request.history]
        self.owners: Iterable[Any] | None = None
        self.is_anonymous = False  # whether its rows are nobody's, whatever their labels
        self.unknown = list(unknown)

    def add_past(self, history: History) -> None:
        """More that each row's user has had or disliked, which no model is told of."""
        self.pasts.append(history := history.resized(len(self.items)))
        self.block(history.disliked())

    def block(self, rows: CSR) -> None:
        self.request = self.request._replace(blocked=rows.union(self.request.blocked))

    def allow_by_row(self, rows: CSR) -> None:
        if (earlier := self.request.candidates) is not None:
            rows = rows.select(earlier.find(rows.row_numbers(), rows.indices) >= 0)
        self.request = self.request._replace(candidates=rows)

    def keep_to(self, candidates: dict[str, Any] | list[Any]) -> None:
        """Unlike the items of a rule, candidates that are unknown are reported."""
        rows, unknown = self.rows_of(candidates)
        self.unknown = list(dict.fromkeys([*self.unknown, *unknown]))
        if isinstance(candidates, dict):
            self.allow_by_row(rows)
        else:
            self.request = self.request._replace(allowed=rows.column_counts() > 0)

    def rows_of(self, lists: dict[str, Any] | list[Any]) -> tuple[CSR, list[Any]]:
        """One list as a row, or from lists by user each row's own. Also the unknown IDs."""
        each = [lists]
        if isinstance(lists, dict):
            rows = np.arange(len(self.request.users))
            owners = self.labels(rows) if self.owners is None else self.owners
            each = [lists.get(id_text(name), ()) for name in owners]
        events, unknown = listed_events(each, self.items)
        return events.pairs((len(each), len(self.items))), unknown


class Query(Question):
    """For users, histories or both. `items` may go on past the model's own, with the new ones."""

    def __init__(
        self,
        rec: RecommenderState,
        users: Any,
        histories: Any,
        executor: Executor = SERIAL,
        items: Ids | None = None,
    ) -> None:
        self.rec, self.items, self.unknown = rec, rec.items if items is None else items, []
        stored = rec.history if self.items is rec.items else rec.full_history
        self.names, later = None if users is None else _names(users), None  # no names: every user
        if is_frame(histories):
            self.names, later = self._read_frame(histories)
        elif histories is not None:
            self.names, lists = _paired(self.names, histories)
            later = self._read_lists(lists)
        is_numbered = False
        if self.names is None and later is not None:
            self.names, is_numbered = list(range(later.entries.n_rows)), True
        if self.names is None:
            positions = rec.users.natural_order().astype(np.int32)
        elif users is None:
            positions = np.full(len(self.names), -1, np.int32)
        else:
            positions = rec.users.find(self.names)
        if later is None:
            history = stored.take(positions)
        elif users is None:
            history = later
        else:
            history = stored.take(positions).appended(later)
        request = Request(history, positions, history.disliked(), executor=executor)
        labels = partial(_labels, rec.users, self.names, positions)
        super().__init__(request, self.items, labels, self.unknown)
        self.is_anonymous = is_numbered
        if (users is not None or later is None) and (pruned := rec.pruned_history(self.names)):
            self.add_past(pruned)

    def _read_lists(self, lists: list[Any]) -> History:
        """A dict's values are ratings if the log has those, or weights; below 0 is a dislike."""
        events, self.unknown = listed_events(lists, self.items)
        shape, min_rating = (len(lists), len(self.items)), self.rec.data.report.min_rating
        if (values := events.weight) is None:
            return History.of_new(events, shape)
        if min_rating is None:
            low, kept = values < 0, ~(values <= 0)
        else:
            low = values < np.float32(min_rating)
            events, kept = replace(events, weight=None, rating=values), ~low
        return _with_dislikes(events.select(kept), events.select(low), shape)

    def _read_frame(self, frame: Any) -> tuple[list[Any] | None, History]:
        from recsmith.io.histories import read_histories

        found, log = read_histories(frame, self.rec.data)
        names = self.names
        if found is None:  # one history: of the one who is named, or of a visitor
            if names is not None and len(names) != 1:
                raise SettingError("For several users, the histories need a column 'user'.")
            keys = [0]
        else:
            names = keys = found if names is None else _require_among(found, names)
        for ids in (log.items, log.disliked_items.subset(np.unique(log.dislikes.item))):
            self.unknown += ids.listed(np.flatnonzero(self.items.locate(ids) < 0))
        events, dislikes = log.events_among(self.items), log.dislikes_among(self.items)
        history = _with_dislikes(events, dislikes, (len(log.users), len(self.items)))
        return names, history.take(log.users.find(keys))


def by_basket(frame: Any, rec: RecommenderState) -> Any:
    """A frame of events in which each basket counts as a user, if it names baskets and no users."""
    import pandas as pd
    import pyarrow as pa

    from recsmith.io import columns

    frame = frame if isinstance(frame, pd.DataFrame) else pa.table(frame).to_pandas()
    names, of_log = [*map(str, frame.columns)], rec.data.report.columns
    user, basket = (
        [name for name in names if name in (role, of_log.get(role))] or columns.usual(names, role)
        for role in ("user", "basket")
    )
    return frame.rename(columns={basket[0]: "user"}) if basket and not user else frame


def _labels(users: Ids, names: list[Any] | None, positions: Indices, rows: Array) -> Any:
    """Who each of `rows` is for: a known user by their ID, others as the caller named them."""
    if names is None or -1 not in positions.tolist():
        return users.labels(positions[rows])
    import pandas as pd

    names = list(names)
    for at in np.flatnonzero(positions >= 0):
        names[at] = users.values[positions[at]].as_py()
    # Beside a None, pandas would make floats of whole numbers.
    return pd.Series(names, dtype=None if len(set(map(type, names))) == 1 else object).values[rows]


def _with_dislikes(events: Events, dislikes: Events, shape: tuple[int, int]) -> History:
    disliked = History.of_new(dislikes, shape) if len(dislikes) else None
    return History.of_new(events, shape)._replace(dislikes=disliked)


def _names(users: Any) -> list[Any]:
    if isinstance(users, Mapping) or is_frame(users):
        raise SettingError("users is a list of IDs; pass a dict or a frame of items as histories.")
    return as_list(users)


def _require_among(keys: Iterable[Any], names: list[Any]) -> list[Any]:
    if others := sorted({*map(id_text, keys)} - {*map(id_text, names)}):
        raise SettingError(f"There is a history for {some(others)}, who is not among users.")
    return names


def _paired(names: list[Any] | None, histories: Any) -> tuple[list[Any] | None, list[Any]]:
    """Each row's name, if any, and history. A dict of histories is matched to users by its keys."""
    histories = by_key(histories)
    if isinstance(histories, Mapping) and names is None:
        names, histories = list(histories), histories.values()
    elif isinstance(histories, Mapping) and names is not None:
        by_name = {id_text(name): each for name, each in histories.items()}
        histories = [by_name.get(id_text(name), ()) for name in _require_among(by_name, names)]
    histories = as_list(histories)
    if any(is_frame(each) for each in histories if not isinstance(each, list)):
        raise SettingError(
            "Pass one frame as histories, with a column 'user' if there are several."
        )
    if not all(hasattr(each, "__iter__") and not isinstance(each, str) for each in histories):
        raise SettingError('Give a list of lists of items, such as [["a", "b"]].')
    if names is not None and len(histories) != len(names):
        raise SettingError("Given both users and histories, there must be one history a user.")
    return names, histories
