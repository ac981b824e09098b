"""The rows of a log as events, with every row either kept or counted under a reason."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from recsmith.arrays import Doubles, Floats, Indices, Mask
from recsmith.data.baskets import SAMPLE_USERS, names_sessions
from recsmith.data.catalogue import TITLE
from recsmith.data.history import Events
from recsmith.data.ids import Ids
from recsmith.data.interactions import Interactions
from recsmith.data.report import ColumnFormat, ReadReport
from recsmith.errors import DataError
from recsmith.io import baskets, checks, columns, feedback
from recsmith.io.catalogue import catalogue_from_log
from recsmith.io.cells import Coded, encode_ids, encode_labels, is_text, read_numbers
from recsmith.io.conditions import Condition, parse_conditions
from recsmith.io.keys import Keys
from recsmith.io.layouts import WITHOUT_ITEM_COLUMN, header_for, reshaped, with_single_items
from recsmith.io.options import ReadOptions
from recsmith.io.roles import assign_roles
from recsmith.io.sample import Sample
from recsmith.io.sources import open_table
from recsmith.io.table import without_numbering
from recsmith.io.times import read_clock, read_times
from recsmith.io.weights import checked_weights, event_weights
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import log

# Beyond these, a cell is a placeholder or garbage, and counts as a gap.
LATEST_TIME, LARGEST_NUMBER = 1e12, 1e38
# A rating that more of the rows lack is one that only some kinds of event have.
MAX_GAP_SHARE = 0.5
# Most large logs hold only numbers, which are much cheaper to parse as such than through text.
ID_ROLES, NUMBER_ROLES = ("user", "item"), ("time", "rating", "quantity", "weight")
NUMERIC_TYPES = dict.fromkeys(ID_ROLES, pa.uint32()) | dict.fromkeys(NUMBER_ROLES, pa.float64())


def read_events(
    source: Any, options: ReadOptions, earlier: ReadReport | None, threads: int
) -> Interactions:
    """`earlier` is the report of a first file, which settles what this one leaves open."""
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
    roles = assign_roles(sample, options, earlier, keys["item"].listed_share)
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
    return replace(data, report=report)


class EventReader:
    """Reads one column at a time, and drops each row under the first reason that applies."""

    expects_all_types = True

    def __init__(
        self,
        sample: Sample,
        roles: dict[str, str],
        conditions: Sequence[Condition],
        options: ReadOptions,
        earlier: ReadReport | None,
        threads: int,
    ) -> None:
        self.sample, self.roles, self.conditions = sample, roles, conditions
        self.table = table = sample.table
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
        if name := roles.get("basket"):
            types |= {name: pa.uint32()} if self.uses[name] == 1 else {}
        types = (
            {n: kind for n, kind in types.items() if sample[n].are_plain(kind)}
            if table.sample
            else {}
        )
        self.loaded = table.load(list(self.uses), types)
        self.rated: Mask | None = None  # the rows that give an opinion, if not all do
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
        if disliked.any():
            disliked = self.latest(replace(events, step=order), disliked)
        self.count(
            f"rated below {threshold or 0:g}" if "rating" in self.roles else "disliked", disliked
        )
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
            checks.require_plausible(ids, len(positions), self.sample, name, role)
        if given is not None:
            gaps = [] if given == columns.IGNORE else str(given).split(",")
        elif self.is_first:
            found = checks.guests(ids, positions, self.sample, name) if role == "user" else []
            gaps = [*found, *checks.nulls(ids)]
        else:
            gaps = [*form.get("gaps", ()), *checks.nulls(ids)]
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
            if not (
                why := baskets.objection(some.values, some.codes, events.select(rows), of_visits)
            ):
                return encode_labels(cells, name, typed, self.forms[name])
            log.warning("%r is not taken as the basket, since %s; see --basket-col.", name, why)
        return None

    def read_event_types(self) -> None:
        """Notes the likes and dislikes among them, and drops what shows no interest."""
        self.liked = self.disliked = np.zeros(len(self.keep), bool)
        self.type_weight: Floats | None = None
        if (name := self.roles.get("event")) is None:
            return
        column = self.column(name)
        self.liked, self.disliked, others = feedback.event_kinds(column)
        if given := self.options.event_weights:
            weight = event_weights(column, name, given, expect_all=self.expects_all_types)
            self.disliked &= ~(weight > 0)
            self.type_weight = np.where(self.disliked, np.float32(1), weight)
            self.drop("of an event type with no weight", ~(self.type_weight > 0))
        else:
            self.drop("of an event type that shows no interest", others)

    def with_opinions(self, rating: Floats | None) -> Floats | None:
        """Where only the types of events tell dislikes, those are rated 0 and the others 1."""
        if rating is None and (self.disliked & self.keep).any():
            self.rated = self.liked | self.disliked
            return (~self.disliked).astype(np.float32)
        return rating

    def dislikes(self, events: Events) -> tuple[float | None, Mask]:
        """The lowest rating that counts, and the rows that are rated below it, which are dropped."""
        if events.rating is None or not self.keep.any():
            return None, np.zeros(len(events), bool)
        threshold = self.options.min_rating
        if threshold is None:
            threshold = self.earlier.min_rating
        if "rating" not in self.roles:
            threshold, low = threshold or 1, self.disliked
        else:
            if threshold is None:
                known = events.rating[self.keep if self.rated is None else self.keep & self.rated]
                threshold = feedback.default_min_rating(known, self.roles["rating"])
            if self.rated is not None:  # an event without a rating counts as the lowest like
                events.rating[~self.rated] = np.where(
                    self.disliked[~self.rated], threshold - 1, threshold
                )
                self.rated |= self.liked | self.disliked
            low = events.rating < np.float32(threshold)
        low = low & self.keep
        self.keep ^= low
        return threshold, low

    def latest(self, events: Events, disliked: Mask) -> Mask:
        """Drops the rows that a later rating of their pair contradicts, and returns the dislikes."""
        rated = np.ones(len(events), bool) if self.rated is None else self.rated | disliked
        stale = feedback.overruled(events, disliked, rated, self.keep | disliked)
        self.count("overruled by the latest rating", stale)
        self.keep &= ~stale
        return disliked & ~stale

    def column(self, name: str) -> pa.ChunkedArray:
        pa.default_memory_pool().release_unused()
        if name not in self.held:
            self.held[name] = self.loaded.pop(name)
        self.uses[name] -= 1
        return self.held[name] if self.uses[name] else self.held.pop(name)

    def drop(self, reason: str, rows: Mask) -> Mask:
        """Returns the rows that no earlier reason had dropped."""
        rows = rows & self.keep
        self.count(reason, rows)
        self.keep ^= rows
        return rows

    def count(self, reason: str, rows: Mask) -> None:
        self.dropped[reason] += int(np.count_nonzero(rows))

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
        """A row without a quantity is kept, since a view has none."""
        if name := self.roles.get("quantity"):
            quantity = read_numbers(self.column(name), name, self.options.decimal, signs_only=True)
            self.drop("with a quantity of zero or less", quantity <= 0)
        for name in [name for role, name in self.roles.items() if role.startswith("status")]:
            self.drop("refunded or cancelled", feedback.are_undone(self.column(name), name))

    def read_times(self, column: pa.ChunkedArray, name: str) -> Doubles:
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

    def read_ratings(self, column: pa.ChunkedArray, name: str) -> Doubles:
        if is_text(column) and (words := feedback.from_words(column)) is not None:
            return words
        return self.numbers(column, name)

    def ratings(self) -> Floats | None:
        rating = self.optional("rating", self.with_unrated)
        with np.errstate(over="ignore"):  # in rows that are dropped
            return None if rating is None else rating.astype(np.float32)

    def with_unrated(self, column: pa.ChunkedArray, name: str) -> Doubles:
        """The ratings. The events that have none are left out of `rated`."""
        rating, form, given = (
            self.read_ratings(column, name),
            self.forms[name],
            self.options.unrated,
        )
        gaps = np.isnan(rating)
        if given == columns.IGNORE:
            form.pop("unrated", None)
        elif given is not None:
            form["unrated"] = float(given)
        if self.is_first and self.options.min_rating is None and not gaps.all():
            if gaps.any() and ("event" in self.roles or gaps[self.keep].mean() > MAX_GAP_SHARE):
                form["optional"] = True
            known = rating if self.keep.all() and not gaps.any() else rating[self.keep & ~gaps]
            mark = None if given is not None else feedback.unrated_value(known, self.sample, name)
            if mark is not None:
                form["unrated"] = mark
        if "unrated" in form or "optional" in form:
            self.rated = (rating != form.get("unrated")) & ~(gaps & ("optional" in form))
            rating[~self.rated] = 0
        return rating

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
        if not asked_for and gaps.all():
            del self.roles[role]
            return None
        self.drop(f"with no {role}", gaps)
        return values

    def weights(self) -> Floats | None:
        weight = self.type_weight
        if name := self.roles.get("weight"):
            column = self.column(name)
            given = checked_weights(self.numbers(column, name), column, name, self.keep)
            self.drop("with no weight", np.isnan(given))
            self.drop("with a weight of zero or less", given <= 0)
            weight = given if weight is None else weight * given
        return weight
