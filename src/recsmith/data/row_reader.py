"""The rows of a log as events, with every row either kept or counted under a reason."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from recsmith.arrays import Doubles, Floats, Mask
from recsmith.data import columns
from recsmith.data.catalogue import TITLE
from recsmith.data.conditions import Condition, parse_conditions
from recsmith.data.interactions import Events, Interactions
from recsmith.data.labels import encode_ids
from recsmith.data.numbers import read_numbers
from recsmith.data.options import ReadOptions
from recsmith.data.read_catalogue import catalogue_from_log
from recsmith.data.report import ReadReport
from recsmith.data.sources import open_table
from recsmith.data.table import Table
from recsmith.data.times import read_times
from recsmith.data.weights import column_weights, event_weights, lowest_like
from recsmith.errors import DataError, SettingError
from recsmith.runtime.threads import in_blocks

# Beyond these, a cell is a placeholder or garbage, and counts as a gap.
LATEST_TIME, LARGEST_NUMBER = 1e12, 1e38


class RowReader:
    """Reads one column at a time, and drops each row under the first reason that applies."""

    def __init__(self, source: Any, options: ReadOptions) -> None:
        self.options = options
        self.table = open_table(source, options.header, options.named_columns().values())
        self.roles = _roles(self.table, options)
        self.conditions = [
            replace(condition, column=columns.named(self.table.names, condition.column))
            for condition in parse_conditions(options.where)
        ]
        self.uses = Counter([*self.roles.values(), *(c.column for c in self.conditions)])
        numeric = [self.roles.get(role, "") for role in ("time", "rating", "quantity", "weight")]
        numeric = [name for name in numeric if self.uses[name] == 1 and options.decimal != ","]
        self.loaded = self.table.load(list(self.uses), numeric)
        self.held: dict[str, pa.ChunkedArray] = {}
        self.dropped = Counter(self.loaded.unreadable)

    def read(self, likes_from: float | None) -> Interactions:
        pair = [(self.column(self.roles[role]), self.roles[role]) for role in ("user", "item")]
        (users, user), (items, item) = in_blocks(
            lambda at, _: encode_ids(*pair[at], self.table.typed), 2, 1
        )
        pair.clear()
        rows = len(user) + self.dropped.total()
        self.keep = np.ones(len(user), bool)
        header_user = users.find([self.roles["user"]])
        header_item = items.find([self.roles["item"]])
        if not (self.table.typed or self.table.guesses) and min(header_user, header_item) >= 0:
            self.drop("repeating the header", (user == header_user) & (item == header_item))
        if min(user.min(initial=0), item.min(initial=0)) < 0:
            self.drop("with no user and no item", (user < 0) & (item < 0))
            self.drop("with no user", user < 0)
            self.drop("with no item", item < 0)
        for condition in self.conditions:
            self.apply(condition)
        self.drop_returns()
        events = Events(user, item, self.times(), self.weights(), self.ratings())

        order = self.order()

        threshold, disliked = None, np.zeros(len(user), bool)
        if events.rating is not None and self.keep.any():
            threshold = likes_from if self.options.min_rating is None else self.options.min_rating
            if threshold is None:
                threshold = lowest_like(events.rating[self.keep], self.roles["rating"])
            disliked = self.drop(
                f"rated below {threshold:g}", events.rating < np.float32(threshold)
            )
        catalogue = None
        if TITLE in self.roles:
            titles = self.column(self.roles[TITLE]).filter(self.keep)
            catalogue = catalogue_from_log(items, item[self.keep], titles)
        report = ReadReport(rows, self.roles, dict(+self.dropped), threshold)
        likes, dislikes = events.select(self.keep), events.select(disliked)
        if order is not None:
            likes = likes.take(np.argsort(order[self.keep], kind="stable"))
        del events, user, item
        return Interactions(users, items, likes, dislikes, items, catalogue, report).compacted()

    def column(self, name: str) -> pa.ChunkedArray:
        pa.default_memory_pool().release_unused()
        if name not in self.held:
            self.held[name] = self.loaded.pop(name)
        self.uses[name] -= 1
        return self.held[name] if self.uses[name] else self.held.pop(name)

    def drop(self, reason: str, rows: Mask) -> Mask:
        """Returns the rows that no earlier reason had dropped."""
        rows = rows & self.keep
        self.dropped[reason] += int(np.count_nonzero(rows))
        self.keep ^= rows
        return rows

    def apply(self, condition: Condition) -> None:
        column = self.column(condition.column)
        holds = condition.holds(column, self.options.decimal, self.options.day_first)
        self.drop(f"not meeting {condition}", ~holds)

    def drop_returns(self) -> None:
        read = partial(read_numbers, decimal=self.options.decimal, signs_only=True)
        if (quantity := self.optional("quantity", read)) is not None:
            self.drop("with a quantity of zero or less", quantity <= 0)

    def times(self) -> Doubles | None:
        return self.optional("time", partial(read_times, day_first=self.options.day_first))

    def order(self) -> Doubles | None:
        """A column that was not asked for counts only if it numbers every row."""
        read = partial(read_numbers, decimal=self.options.decimal)
        if self.options.order_col is not None or "order" not in self.roles:
            return self.optional("order", read)
        with suppress(DataError):
            order = read(self.column(self.roles["order"]), self.roles["order"])
            if np.isfinite(order[self.keep]).all():
                return order
        del self.roles["order"]
        return None

    def ratings(self) -> Floats | None:
        rating = self.optional("rating", partial(read_numbers, decimal=self.options.decimal))
        with np.errstate(over="ignore"):  # in rows that are dropped
            return None if rating is None else rating.astype(np.float32)

    def optional(
        self, role: str, read: Callable[[pa.ChunkedArray, str], Doubles]
    ) -> Doubles | None:
        """A column's numbers, dropping its gaps. If all gaps and not asked for, it is ignored."""
        if (name := self.roles.get(role)) is None:
            return None
        values = read(self.column(name), name)
        largest = LATEST_TIME if role == "time" else LARGEST_NUMBER
        gaps = ~((-largest < values) & (values < largest))
        asked_for = role in self.options.named_columns() or (
            role == "rating" and self.options.min_rating is not None
        )
        if gaps.all() and not asked_for:
            del self.roles[role]
            return None
        self.drop(f"with no {role}", gaps)
        return values

    def weights(self) -> Floats | None:
        weight = None
        if name := self.roles.get("event"):
            weight = event_weights(self.column(name), name, self.options.event_weights or {})
            self.drop("of an event type with no weight", ~(weight > 0))
        if name := self.roles.get("weight"):
            given = column_weights(self.column(name), name, self.options.decimal, self.keep)
            self.drop("with no weight", np.isnan(given))
            self.drop("with a weight of zero or less", given <= 0)
            weight = given if weight is None else weight * given
        return weight


def _roles(table: Table, options: ReadOptions) -> dict[str, str]:
    wanted = ["user", "item", "time", "rating", "quantity"]
    if options.order_col is not None or len(columns.usual(table.names, "order")) == 1:
        wanted.append("order")
    if options.event_weights:
        wanted.append("event")
    elif options.event_col is not None:
        raise SettingError("--event-col needs weights, as --event-weights view=1,purchase=5.")
    guesses: Mapping[str, str] = table.guesses
    if table.typed and options.min_rating is None:  # a matrix's values are ratings only on request
        guesses = {role: name for role, name in guesses.items() if role != "rating"}
    roles = columns.assign_roles(table.names, options.named_columns(), wanted, guesses)
    if options.min_rating is not None and "rating" not in roles:
        raise DataError(
            f"--min-rating needs a rating column among {', '.join(map(repr, table.names))}; "
            "name it with --rating-col."
        )
    titles = columns.usual([name for name in table.names if name not in roles.values()], TITLE)
    # A plain "name" in a log is as likely the customer's as the item's.
    unasked = options.items is None and options.title_col is None
    if unasked and titles and columns.plain(titles[0]) != "name":
        roles[TITLE] = titles[0]
    return roles
