"""From a source to `Interactions`, with every row either kept or counted under a reason."""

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
from recsmith.data.catalogue import TITLE, Catalogue
from recsmith.data.conditions import Condition, parse_conditions
from recsmith.data.interactions import Events, Interactions
from recsmith.data.kinds import described
from recsmith.data.labels import encode_ids
from recsmith.data.numbers import read_numbers
from recsmith.data.options import ReadOptions, absolute_path
from recsmith.data.read_catalogue import catalogue_from_log, read_catalogue, without_stray_rows
from recsmith.data.report import ReadReport
from recsmith.data.sources import open_table, reading
from recsmith.data.table import Table
from recsmith.data.times import read_times
from recsmith.data.weights import column_weights, event_weights, lowest_like
from recsmith.errors import DataError, SettingError
from recsmith.runtime.options import log, require_known
from recsmith.runtime.threads import in_blocks


def read(source: Any, **options: Any) -> Interactions:
    """Read a log from a path, a pandas, Polars or Arrow frame, or a SciPy sparse matrix.

    The options are the fields of `ReadOptions`. The result's `report` says which columns were
    used and why rows were dropped.
    """
    require_known(options, ReadOptions)
    return read_with(source, ReadOptions(**options))


def as_interactions(data: Any) -> Interactions:
    return data if isinstance(data, Interactions) else read(data)


def read_with(source: Any, options: ReadOptions, likes_from: float | None = None) -> Interactions:
    """`likes_from` stands in for `min_rating` if the source turns out to have ratings."""
    data = read_rows(source, options, likes_from)
    report = data.report
    if report.rows == 0:
        raise DataError("No rows are there below the header; the data needs a row for each event.")
    if len(data) == 0:
        raise DataError(
            f"No rows are left: all {report.rows:,} were dropped ({report.describe_dropped()}); "
            "relax the filters or check the data."
        )
    return _with_tables(data, options)


def read_rows(source: Any, options: ReadOptions, likes_from: float | None) -> Interactions:
    """The log alone, which may turn out to have no like."""
    with reading(source):
        data = _Reader(source, options).read(likes_from)
    pa.default_memory_pool().release_unused()
    if options.min_per_user > 0 or options.min_per_item > 0:
        data = _core(data, options)
    report = replace(data.report, options=options.given(), source=absolute_path(source))
    log.info("Columns: %s.", report.describe_columns())
    if report.dropped and report.kept + len(data.dislikes):
        log.warning(
            "Kept %s of %s rows. Dropped: %s.",
            f"{report.kept:,}",
            f"{report.rows:,}",
            report.describe_dropped(),
        )
    return replace(data, report=report)


def _core(data: Interactions, options: ReadOptions) -> Interactions:
    core = data.core(options.min_per_user, options.min_per_item)
    if len(core) == len(data):
        return core
    dropped = {
        **data.report.dropped,
        "below --min-per-user or --min-per-item": len(data) - len(core),
    }
    return replace(core, report=replace(data.report, dropped=dropped))


def _with_tables(data: Interactions, options: ReadOptions) -> Interactions:
    items = None if options.items is None else _table(data, options.items, "item")
    users = None if options.users is None else _table(data, options.users, "user")
    items, users = described({"item": items, "user": users}, options)
    # The log's own titles are no features: a split's models would learn the test's items from them.
    return replace(data, catalogue=items or data.catalogue, people=users)


def _table(data: Interactions, source: Any, role: str) -> Catalogue:
    ids, column = data.items if role == "item" else data.users, data.report.columns[role]
    table = read_catalogue(source, role, column)
    missing = int((table.ids.locate(ids) < 0).sum())
    if missing == len(ids):
        raise DataError(
            f"The {role}s table lists none of the log's {role}s, such as {ids.values[0]}; "
            f"name its ID column {column!r}."
        )
    if missing:
        log.warning("%s of the log's %ss are not in the %ss table.", f"{missing:,}", role, role)
    return without_stray_rows(table, ids)


class _Reader:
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
        header_user, header_item = (
            users.find([self.roles["user"]]),
            items.find([self.roles["item"]]),
        )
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
        return None if rating is None else rating.astype(np.float32)

    def optional(
        self, role: str, read: Callable[[pa.ChunkedArray, str], Doubles]
    ) -> Doubles | None:
        """A column's numbers, dropping its gaps. If all gaps and not asked for, it is ignored."""
        if (name := self.roles.get(role)) is None:
            return None
        values = read(self.column(name), name)
        gaps = ~np.isfinite(values)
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
