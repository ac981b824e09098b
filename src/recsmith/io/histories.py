"""A frame of visitors' events, read as the log that a model was fitted on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsmith.arrays import Doubles, Floats, Indices, Mask
from recsmith.data.history import Events
from recsmith.data.ids import Ids
from recsmith.data.interactions import LARGEST_WEIGHT, Interactions
from recsmith.data.report import ReadReport
from recsmith.errors import DataError
from recsmith.io import columns
from recsmith.io.conditions import parse_conditions
from recsmith.io.events import EventReader
from recsmith.io.options import ReadOptions
from recsmith.io.rows import LATEST_TIME
from recsmith.io.sample import Sample
from recsmith.io.sources import open_table, reading
from recsmith.runtime.options import log

# A frame may call these columns by their roles, whatever the log called them.
ROLES = ("user", "item", "time", "weight", "rating", "order", "basket")


def read_histories(frame: Any, like: Interactions) -> tuple[list[Any] | None, Interactions]:
    """The frame's users in order of first appearance, and their events.

    Only the item column is needed: with no user column, there are no users, and all events are of
    the user 0. The users include those with no event left. A missing time, weight or rating is
    NaN. A negative weight or a rating below the `min_rating` of `like` is a dislike.
    """
    options = ReadOptions(**like.report.options)
    with reading(frame):
        table = open_table(frame)
        conditions = [
            replace(condition, column=name)
            for condition in parse_conditions(options.where)
            if (name := _find(table.names, condition.column))
        ]
        roles = _roles(table.names, options, like.report)
        reader = HistoryReader(Sample(table), roles, conditions, options, like.report, threads=1)
        data = reader.read()
    if data.report.kept + len(data.dislikes) < data.report.rows:
        log.warning("Dropped from the histories: %s.", data.report.describe_dropped())
    return reader.users, data


class HistoryReader(EventReader):
    """Keeps what a log drops or refuses: gaps in times and weights, and negative weights."""

    users: list[Any] | None = None
    expects_all_types = False

    def ids(self, *roles: str) -> list[tuple[Ids, Indices]]:
        found = super().ids(*(role for role in roles if role in self.roles))
        if "user" not in roles:
            return found
        if "user" not in self.roles:
            return [(Ids.of(pa.array([0]))[0], np.zeros_like(found[0][1])), *found]
        users, user = found[0]
        self.users = users.listed(pd.unique(user[user >= 0]))
        return found

    def times(self) -> Doubles | None:
        if (name := self.roles.get("time")) is None:
            return None
        times = self.read_times(self.column(name), name)
        known = np.abs(times) < LATEST_TIME
        return np.where(known, times, np.nan) if known.any() else None

    def weights(self) -> Floats | None:
        weight = self.type_weight
        if name := self.roles.get("weight"):
            numbers = self.numbers(self.column(name), name)
            if (np.abs(numbers) > LARGEST_WEIGHT).any():
                raise DataError(f"The weights in {name!r} must be up to {LARGEST_WEIGHT:g}.")
            self.drop("with a weight of zero", numbers == 0)
            weight = (numbers if weight is None else weight * numbers).astype(np.float32)
        return weight

    def ratings(self) -> Floats | None:
        if (name := self.roles.get("rating")) is None:
            return None
        rating = self.with_unrated(self.column(name), name)
        return rating.clip(-LARGEST_WEIGHT, LARGEST_WEIGHT).astype(np.float32)

    def dislikes(self, events: Events) -> tuple[float | None, Mask]:
        threshold, disliked = self.earlier.min_rating, np.zeros(len(events), bool)
        if threshold is not None or "rating" not in self.roles:  # a few rows tell no scale
            disliked |= super().dislikes(events)[1]
        if events.weight is not None:
            disliked |= self.keep & (events.weight < 0)
            self.keep &= ~disliked
        return threshold, disliked


def _roles(names: Sequence[str], options: ReadOptions, first: ReadReport) -> dict[str, str]:
    """Each role's column: as in the first file, else named as the role, else by a usual name."""
    earlier = {} if first.is_headerless else first.columns
    found = {role: _find(names, name) for role, name in earlier.items() if role != "title"}
    roles = {role: name for role, name in found.items() if name}
    ignored = {role for role, name in options.named_columns().items() if name == columns.IGNORE}
    for role in ROLES:
        free = [name for name in names if name not in roles.values()]
        usual = columns.usual(free, role) if role not in ("weight", "rating") else []
        name = _find(free, "step" if role == "order" else role) or next(iter(usual), None)
        if name in first.unused and role not in roles and role not in ignored:
            log.warning("Ignoring the column %r of the histories, as the model's log did.", name)
        elif name and role not in ignored:
            roles.setdefault(role, name)
    if "item" not in roles:
        raise DataError(f"The histories have no item column among {list(names)}; name it 'item'.")
    return roles


def _find(names: Sequence[str], wanted: str) -> str | None:
    alike = (name for name in names if columns.plain(name) == columns.plain(wanted))
    return wanted if wanted in names else next(alike, None)
