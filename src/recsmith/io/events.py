"""The rows of a log as events, with every row either kept or counted under a reason."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsmith.arrays import Doubles, Floats, Indices, Mask
from recsmith.data.baskets import SAMPLE_USERS, names_sessions, natural_ranks
from recsmith.data.catalogue import TITLE
from recsmith.data.history import Events
from recsmith.data.ids import Ids
from recsmith.data.interactions import Interactions
from recsmith.data.report import ColumnFormat, ReadReport
from recsmith.errors import DataError, SettingError
from recsmith.io import columns
from recsmith.io.baskets import groups_rows, numbers_lines, objection
from recsmith.io.catalogue import catalogue_from_log
from recsmith.io.cells import encode_ids, is_text, read_numbers
from recsmith.io.conditions import Condition, parse_conditions
from recsmith.io.options import ReadOptions
from recsmith.io.sources import open_table
from recsmith.io.table import Header, Table
from recsmith.io.times import read_times
from recsmith.io.weights import checked_weights, default_min_rating, event_weights
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import log

# Beyond these, a cell is a placeholder or garbage, and counts as a gap.
LATEST_TIME, LARGEST_NUMBER = 1e12, 1e38
# A time known only by its type is left alone if it has more gaps than this.
MAX_GAP_SHARE = 0.5
# Most large logs hold only numbers, which are much cheaper to parse as such than through text.
ID_ROLES, NUMBER_ROLES = ("user", "item"), ("time", "rating", "quantity", "weight")
NUMERIC_TYPES = dict.fromkeys(ID_ROLES, pa.uint32()) | dict.fromkeys(NUMBER_ROLES, pa.float64())


def read_events(
    source: Any, options: ReadOptions, earlier: ReadReport | None, threads: int
) -> Interactions:
    """`earlier` is the report of a first file, which settles what this one leaves open."""
    first = earlier or ReadReport()
    header: Header = "named" if options.header is None and first.is_headerless else options.header
    hints = [*options.named_columns().values(), *first.columns.values()]
    table = open_table(source, header, hints, threads)
    roles = _roles(table, options, earlier)
    conditions = [
        replace(condition, column=columns.named(table.names, condition.column))
        for condition in parse_conditions(options.where)
    ]
    return EventReader(table, roles, conditions, options, earlier, threads).read()


class EventReader:
    """Reads one column at a time, and drops each row under the first reason that applies."""

    def __init__(
        self,
        table: Table,
        roles: dict[str, str],
        conditions: Sequence[Condition],
        options: ReadOptions,
        earlier: ReadReport | None,
        threads: int,
    ) -> None:
        self.table, self.roles, self.conditions = table, roles, conditions
        self.options, self.threads = options, threads
        self.is_first, self.earlier = earlier is None, earlier or ReadReport()
        self.uses = Counter([*self.roles.values(), *(c.column for c in self.conditions)])
        keys = {name: f"where {columns.plain(name)}" for name in self.uses}
        self.keys = keys | {name: role for role, name in reversed(self.roles.items())}
        self.forms: dict[str, ColumnFormat] = {
            name: self.earlier.formats.get(key, {}).copy() for name, key in self.keys.items()
        }
        types = {
            name: NUMERIC_TYPES[role]
            for role, name in roles.items()
            if role in NUMERIC_TYPES
            and self.uses[name] == 1
            and (role in ID_ROLES or (options.decimal or self.forms[name].get("decimal")) != ",")
        }
        self.loaded = table.load(list(self.uses), types)
        self.held: dict[str, pa.ChunkedArray] = {}
        self.dropped = Counter(self.loaded.unreadable)
        self.unused = [n for n in table.names if columns.plain(n) == "weight" and n not in keys]

    def read(self) -> Interactions:
        (users, user), (items, item) = self.ids(*ID_ROLES)
        rows = len(user) + self.dropped.total()
        self.keep = np.ones(len(user), bool)
        if not (self.table.typed or self.table.guesses):
            head = users.find([self.roles.get("user")]), items.find([self.roles["item"]])
            if np.min(head) >= 0:
                self.drop("repeating the header", (user == head[0]) & (item == head[1]))
        if min(user.min(initial=0), item.min(initial=0)) < 0:
            self.drop("with no user and no item", (user < 0) & (item < 0))
            self.drop("with no user", user < 0)
            self.drop("with no item", item < 0)
        for condition in self.conditions:
            self.apply(condition)
        self.drop_returns()
        events = Events(user, item, self.times(), self.weights(), self.ratings())
        basket, basket_ids = self.baskets(events)
        events = replace(events, basket=basket)
        order = self.order(events)
        threshold, disliked = self.dislikes(events)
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
        kept, dislikes = events.select(self.keep), events.select(disliked)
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

    def baskets(self, events: Events) -> tuple[Indices | None, pa.Array | None]:
        """Each row's basket, numbered in the order of the IDs, and the ID of each basket.

        Two users' order number 1 are two baskets. A row with no ID is one of its own, and comes
        before the others; such rows go by what they hold, and not by where they stand.
        """
        if "basket" not in self.roles:
            return None, None
        if (found := self.basket_column(events)) is None:
            self.leave_alone("basket")
            return None, None
        ids, value = found
        texts, blank = ids.values.cast(pa.large_string()), np.flatnonzero(value < 0)
        rank = np.append(natural_ranks(texts), 0)[value].astype(np.int64)
        keys = (rank << 32) + events.user
        held = [column[blank] for column in vars(events).values() if column is not None]
        keys[blank[np.lexsort(held)]] = np.arange(-len(blank), 0)
        keys[~self.keep] = np.iinfo(np.int64).max  # so that dropped rows move no number
        basket, distinct = pd.factorize(keys, sort=True)
        named = np.empty(len(distinct), np.int32)
        named[basket] = np.where(value < 0, len(texts), value)
        texts = pa.concat_arrays([texts, pa.array([""], texts.type)])
        return basket.astype(np.int32), texts.take(named)

    def basket_column(self, events: Events) -> tuple[Ids, Indices] | None:
        """One that was only guessed has to pass for baskets among a sample of the users.

        That spares encoding a column which has another ID in each of millions of rows.
        """
        if self.options.basket_col is not None or not self.is_first:
            return self.ids("basket")[0]
        name = self.roles["basket"]
        cells, rows = self.column(name), self.keep
        if len(users := np.flatnonzero(np.bincount(events.user[rows]))) > SAMPLE_USERS:
            rows = rows & (events.user < users[SAMPLE_USERS])
        has_order = events.time is not None or "order" in self.roles
        of_visits = has_order and names_sessions(self.roles["user"])
        with suppress(DataError):
            ids, value = encode_ids(cells.filter(rows), name, self.table.typed, {})
            if not groups_rows(value):
                return None
            if not (why := objection(ids, value, events.select(rows), of_visits)):
                return encode_ids(cells, name, self.table.typed, self.forms[name])
            log.warning("%r is not taken as the basket, since %s; see --basket-col.", name, why)
        return None

    def dislikes(self, events: Events) -> tuple[float | None, Mask]:
        """The lowest rating that counts, and the rows that are rated below it."""
        if events.rating is None or not self.keep.any():
            return None, np.zeros(len(events), bool)
        threshold = self.options.min_rating
        if threshold is None:
            threshold = self.earlier.min_rating
        if threshold is None:
            threshold = default_min_rating(events.rating[self.keep], self.roles["rating"])
        low = events.rating < np.float32(threshold)
        return threshold, self.drop(f"rated below {threshold:g}", low)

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

    def form(self, column: pa.ChunkedArray, name: str) -> ColumnFormat:
        """Typed numbers say nothing of the decimal mark that a later text file has."""
        return {} if self.table.typed and not is_text(column) else self.forms[name]

    def numbers(self, column: pa.ChunkedArray, name: str) -> Doubles:
        return read_numbers(column, name, self.options.decimal, form=self.form(column, name))

    def apply(self, condition: Condition) -> None:
        column, options = self.column(condition.column), self.options
        form = self.form(column, condition.column)
        holds = condition.holds(column, options.decimal, options.day_first, form, self.is_first)
        self.drop(f"not meeting {condition}", ~holds)

    def drop_returns(self) -> None:
        def read(column: pa.ChunkedArray, name: str) -> Doubles:
            return read_numbers(column, name, self.options.decimal, signs_only=True)

        if (quantity := self.optional("quantity", read)) is not None:
            self.drop("with a quantity of zero or less", quantity <= 0)

    def times(self) -> Doubles | None:
        def read(column: pa.ChunkedArray, name: str) -> Doubles:
            return read_times(column, name, self.options.day_first, self.forms[name])

        return self.optional("time", read)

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
        return numbers_lines(events.user[self.keep], events.basket[self.keep], order[self.keep])

    def leave_alone(self, role: str) -> None:
        """The report notes the column, so that it is not taken up in a frame of histories."""
        self.unused.append(self.roles.pop(role))

    def ratings(self) -> Floats | None:
        rating = self.optional("rating", self.numbers)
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
        by_type = self.is_first and name in self.table.dated and not columns.is_usual(name)
        if not asked_for and (gaps.all() or (by_type and gaps.mean() > MAX_GAP_SHARE)):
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
            column = self.column(name)
            given = checked_weights(self.numbers(column, name), column, name, self.keep)
            self.drop("with no weight", np.isnan(given))
            self.drop("with a weight of zero or less", given <= 0)
            weight = given if weight is None else weight * given
        return weight


def _roles(table: Table, options: ReadOptions, earlier: ReadReport | None) -> dict[str, str]:
    wanted = ["user", "item", "time", "rating", "quantity"]
    if options.order_col is not None or len(columns.usual(table.names, "order")) == 1:
        wanted.append("order")
    if options.basket_col is not None or earlier is None or "basket" in earlier.columns:
        wanted.append("basket")
    if options.event_weights:
        wanted.append("event")
    elif options.event_col is not None:
        raise SettingError("--event-col needs weights, as --event-weights view=1,purchase=5.")
    guesses: Mapping[str, str] = table.guesses
    if table.typed and options.min_rating is None:  # a matrix's values are ratings only on request
        guesses = {role: name for role, name in guesses.items() if role != "rating"}
    before = {} if earlier is None else earlier.columns
    if earlier and earlier.is_headerless:  # positions mean the same only among as many columns
        if guesses and set(before.values()) <= set(table.names):
            guesses = {}
        else:
            before = {}
    wants_time = options.order_col is None if earlier is None else "time" in earlier.columns
    dated = table.dated if wants_time else []
    roles = columns.assign_roles(
        table.names, options.named_columns(), wanted, guesses, before, dated
    )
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
