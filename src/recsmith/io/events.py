"""The rows of a log as events, with every row either kept or counted under a reason."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from recsmith.arrays import Doubles, Indices
from recsmith.data.baskets import SAMPLE_USERS, names_sessions
from recsmith.data.catalogue import TITLE
from recsmith.data.history import Events
from recsmith.data.ids import Ids
from recsmith.data.interactions import Interactions
from recsmith.data.report import ReadReport
from recsmith.errors import DataError
from recsmith.io import baskets, checks, columns
from recsmith.io.catalogue import catalogue_from_log
from recsmith.io.cells import Coded, encode_ids, encode_labels
from recsmith.io.conditions import parse_conditions
from recsmith.io.keys import Keys
from recsmith.io.layouts import WITHOUT_ITEM_COLUMN, header_for, reshaped, with_single_items
from recsmith.io.options import ReadOptions
from recsmith.io.roles import find_roles
from recsmith.io.roles.base import Assignment
from recsmith.io.rows import ID_ROLES, FeedbackReader
from recsmith.io.sample import Sample
from recsmith.io.sources import open_table
from recsmith.io.table import without_numbering
from recsmith.io.times import joined_dates, read_clock, read_times
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import log


def read_events(
    source: Any, options: ReadOptions, earlier: ReadReport | None, threads: int
) -> tuple[Interactions, dict[str, Keys]]:
    """The log, and its tables by role. The report of an `earlier` file settles what is open."""
    first = earlier or ReadReport()
    hints = [*options.named_columns().values(), *first.columns.values()]
    table = open_table(source, header_for(options, first), hints, threads)
    if not set(hints) & set(table.names) or first.is_headerless:
        table = without_numbering(table)
    layout, sample = reshaped(Sample(table), options, first)
    keys = {
        "item": Keys(options.items, "item", options.items_key, sample.names),
        "user": Keys(options.users, "user", options.users_key, sample.names),
    }
    roles = find_roles(Assignment(sample, options, earlier, keys["item"].listed_share))
    separator = None
    if layout not in WITHOUT_ITEM_COLUMN:
        separator, sample = with_single_items(sample, roles, options, first)
    conditions = [
        replace(condition, column=columns.named(sample.names, condition.column))
        for condition in parse_conditions(options.where)
    ]
    data = EventReader(sample, roles, conditions, options, earlier, threads).read()
    formats = dict(data.report.formats)
    for role, ids in (("item", data.items), ("user", data.users)):
        if earlier is None and len(data) and (form := keys[role].format(ids.values, roles[role])):
            formats[role] = formats.get(role, {}) | form
    layout = "lists" if separator else layout
    report = replace(data.report, formats=formats, layout=layout, separator=separator)
    return replace(data, report=report), keys


class EventReader(FeedbackReader):
    """Reads the IDs, times and baskets of a log, and puts its events together."""

    def read(self) -> Interactions:
        (users, user), (items, item) = self.ids(*ID_ROLES)
        rows = len(user) + self.dropped.total()
        self.keep = np.ones(len(user), bool)
        if not (self.table.typed or self.table.guesses):
            head = users.find([self.roles.get("user")]), items.find([self.roles["item"]])
            if np.min(head) >= 0:
                self.drop("repeating the header", (user == head[0]) & (item == head[1]))
        if (labels := checks.label_rows(users, user, item)).any():
            self.drop("of headings or totals", labels)
        self.drop_placeholders("user", users, user)
        self.drop_placeholders("item", items, item)
        if min(user.min(initial=0), item.min(initial=0)) < 0:
            self.drop("with no user and no item", (user < 0) & (item < 0))
            self.drop("with no user", user < 0)
            self.drop("with no item", item < 0)
        for condition in self.conditions:
            self.apply(condition)
        self.drop_returns()
        self.read_event_types()
        events = Events(user, item, self.times(), self.weights(), self.ratings())
        basket, basket_ids = self.baskets(events)
        events = replace(events, basket=basket)
        order = self.order(events)
        events = replace(events, rating=self.with_opinions(events.rating))
        threshold, disliked = self.dislikes(events)
        disliked = self.latest(replace(events, step=order), disliked, threshold)
        catalogue = None
        if TITLE in self.roles:
            titles = self.column(self.roles[TITLE]).filter(self.keep)
            catalogue = catalogue_from_log(items, item[self.keep], titles, self.threads)
        formats = {self.keys[name]: form for name, form in self.forms.items() if form}
        unused = tuple(name for name in self.unused if name not in self.roles.values())
        report = ReadReport(
            rows, self.roles, dict(+self.dropped), threshold, formats=formats, unused=unused
        )
        if order is None and events.time is None and events.basket is None and disliked.any():
            order = np.arange(len(user), dtype=np.float64)  # dislikes are kept apart from the rest
        events = replace(events, step=order)
        kept = events if self.keep.all() else events.take(np.flatnonzero(self.keep))
        dislikes = events.take(np.flatnonzero(disliked))
        del events, user, item
        data = Interactions(
            users, items, kept, dislikes, items, catalogue, report, basket_ids=basket_ids
        )
        # Every ID of a text file is in some row, while a frame's categories may be in none.
        return data.compacted() if self.table.typed or report.dropped else data

    def ids(self, *roles: str) -> list[tuple[Ids, Indices]]:
        names = [self.roles[role] for role in roles]
        cells = [self.column(name) for name in names]

        def encoded(at: int, _: int) -> tuple[Ids, Indices]:
            return encode_ids(cells[at], names[at], self.table.typed, self.forms[names[at]])

        return Executor(self.threads).map(encoded, len(names), 1)

    def drop_placeholders(self, role: str, ids: Ids, positions: Indices) -> None:
        """Checks the IDs of a first file, and turns those that stand for nobody into gaps."""
        if (name := self.roles.get(role)) is None:
            return
        form, given = self.forms[name], self.options.guests if role == "user" else None
        if self.is_first and role not in self.options.named_columns():
            checks.require_plausible(ids, len(positions), self.sample, self.roles, role)
        if given is not None:
            gaps = [] if given == columns.IGNORE else str(given).split(",")
        elif not self.is_first or any(each.column == name for each in self.conditions):
            gaps = [*form.get("gaps", ()), *checks.nulls(ids)]
        elif role == "user":
            gaps = [*checks.guests(ids, positions, self.sample, name), *checks.nulls(ids)]
        else:
            gaps = [*checks.no_items(ids, positions), *checks.nulls(ids)]
        if gaps:
            form["gaps"] = tuple(sorted({gap.strip() for gap in gaps}))
            positions[np.isin(positions, ids.find(form["gaps"]))] = -1

    def baskets(self, events: Events) -> tuple[Indices | None, pa.Array | None]:
        if "basket" not in self.roles:
            return None, None
        has_order = events.time is not None or "order" in self.roles
        if (coded := self.basket_column(events, has_order)) is None:
            self.leave_alone("basket")
            return None, None
        return baskets.numbered(coded, events, self.keep, has_order)

    def basket_column(self, events: Events, has_order: bool) -> Coded | None:
        """One that was only guessed has to pass for baskets among a sample of the users.

        That spares encoding a column which has another ID in each of millions of rows.
        """
        name = self.roles["basket"]
        cells, rows = self.column(name), self.keep
        typed = self.table.typed or pa.types.is_integer(cells.type)
        if self.options.basket_col is not None or not self.is_first:
            return encode_labels(cells, name, typed, self.forms[name])
        if len(users := np.flatnonzero(np.bincount(events.user[rows]))) > SAMPLE_USERS:
            rows = rows & (events.user < users[SAMPLE_USERS])
        of_visits = has_order and names_sessions(self.roles["user"])
        with suppress(DataError):
            some = encode_labels(cells.filter(rows), name, typed, {})
            if not baskets.groups_rows(some.codes):
                return None
            why = baskets.objection(some.values, some.codes, events.select(rows), of_visits)
            if not why:
                return encode_labels(cells, name, typed, self.forms[name])
            log.warning("%r is not taken as the basket, since %s; see --basket-col.", name, why)
        return None

    def read_times(self, column: pa.ChunkedArray, name: str) -> Doubles:
        if {"month", "day"} <= self.roles.keys() and columns.plain(name).endswith("year"):
            column = joined_dates(column, *(self.column(self.roles[r]) for r in ("month", "day")))
        times = read_times(column, name, self.options.day_first, self.forms[name])
        if clock := self.roles.get("clock"):
            times += np.nan_to_num(read_clock(self.column(clock), clock))
        return times

    def times(self) -> Doubles | None:
        return self.optional("time", self.read_times)

    def order(self, events: Events) -> Doubles | None:
        """One that was not asked for has to number every row, and not just each basket's lines."""
        if self.options.order_col is not None or "order" not in self.roles:
            return self.optional("order", self.numbers)
        with suppress(DataError):
            order = self.numbers(self.column(self.roles["order"]), self.roles["order"])
            if np.isfinite(order[self.keep]).all() and not self.are_line_numbers(events, order):
                return order
        self.leave_alone("order")
        return None

    def are_line_numbers(self, events: Events, order: Doubles) -> bool:
        if events.basket is None or "order" in self.earlier.columns:
            return False
        return baskets.numbers_lines(
            events.user[self.keep], events.basket[self.keep], order[self.keep]
        )

    def leave_alone(self, role: str) -> None:
        """The report notes the column, so that it is not taken up in a frame of histories."""
        self.unused.append(self.roles.pop(role))
