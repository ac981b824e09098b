"""What a reranker knows of a user and a candidate, beside its members' scores.

All of it comes from the log that the members were fitted on, and from the request's history.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recsmith.arrays import Array, Floats, Indices, bounds
from recsmith.data.catalogue import Catalogue
from recsmith.data.history import History
from recsmith.data.ids import Ids
from recsmith.data.interactions import Interactions
from recsmith.data.timeline import DAY
from recsmith.data.weighting import recent_shares
from recsmith.features.columns import Numbers, Terms
from recsmith.features.table import cells_of
from recsmith.kernels.csr import CSR
from recsmith.kernels.pairs import overlaps_at
from recsmith.scoring.linear import SparseWeights
from recsmith.scoring.scorer import Changes, Request

#: Names and values, which have one entry for each candidate.
Columns = Iterator[tuple[str, Array]]

# Sales are counted over these last shares of the events, which suit a log of hours or of years.
RECENT_SHARES = (0.01, 0.04, 0.15)
BASKET_DECAY = 0.8
# Stand-ins for what does not apply. Trees only compare, so any value beyond the rest will do.
NEVER, MISSING = np.float32(1e9), np.float32(-1e9)


@dataclass(frozen=True, eq=False)
class TableColumn:
    """A column of the items or the users, encoded. `sales` has the items of each user category."""

    encoder: Terms | Numbers
    rows: CSR
    sales: CSR | None = None

    @staticmethod
    def all_of(table: Catalogue | None, ids: Ids, kinds: set[str]) -> Iterator["TableColumn"]:
        for name, kind in table.kinds.items() if table else ():
            if kind in kinds:
                cells = cells_of(table, ids, name)
                encoder = (
                    Numbers.learn(cells, name)
                    if kind == "number"
                    else Terms.learn(cells, name, kind)
                )
                yield TableColumn(encoder, encoder.encode(cells))

    def with_rows(self, table: Catalogue, ids: Ids, positions: Array) -> "TableColumn":
        """With the rows of `ids` at `positions`, which may follow the last."""
        n_rows, added = self.rows.n_rows, cells_of(table, ids, self.encoder.column)
        source = np.arange(max(n_rows, positions.max() + 1))
        source[positions] = n_rows + np.arange(len(ids))
        return replace(self, rows=CSR.stacked([self.rows, self.encoder.encode(added)]).take(source))

    @cached_property
    def places(self) -> Floats:
        """A number's place among the column's quantiles, or NaN. The last is for the row -1."""
        rows = self.rows
        with np.errstate(invalid="ignore"):
            places = rows.with_values(rows.values * rows.indices).row_sums() / rows.row_sums()
        return np.append(places, np.nan).astype(np.float32)


@dataclass(frozen=True, eq=False)
class PairFeatures:
    """`now` is the log's latest time, if it has times. `by_item` has statistics by name.

    Without `counts_repeats`, a repeated row is taken for a duplicate.
    """

    by_item: dict[str, Floats]
    now: float | None
    in_order: bool
    counts_repeats: bool
    item_columns: tuple[TableColumn, ...]
    user_columns: tuple[TableColumn, ...]

    @staticmethod
    def of(data: Interactions, repeats: bool) -> "PairFeatures":
        now = None if data.timeline is None else data.timeline.now()
        counts_repeats = repeats or data.has_order
        statistics = {
            n: v.astype(np.float32) for n, v in _item_statistics(data, now, counts_repeats)
        }
        of_items = TableColumn.all_of(
            data.catalogue, data.items, {"number", "category", "tags", "text"}
        )
        of_users = TableColumn.all_of(data.people, data.users, {"number", "category"})
        with_sales = tuple(_with_sales(column, data) for column in of_users)
        return PairFeatures(
            statistics, now, data.has_order, counts_repeats, tuple(of_items), with_sales
        )

    def columns(self, request: Request, candidates: CSR) -> Columns:
        rows, items, history = candidates.row_numbers(), candidates.indices, request.history
        yield from self._of_history(history, rows, items)
        for name, values in self.by_item.items():
            yield name, values[items]
        if self.item_columns:
            own = history.matrix()
            own = own.scale_rows(1 / np.maximum(own.lengths, 1))
            for column in self.item_columns:
                yield from _of_item_column(column, own, candidates, rows)
        for column in self.user_columns:
            name, users = column.encoder.column, request.users
            users = np.where(users < column.rows.n_rows, users, -1)
            if column.sales is None:
                yield f"user's {name}", np.fmax(column.places[users], MISSING)[rows]
            else:
                sales = SparseWeights(column.sales.resized(candidates.width))
                asked = request._replace(matrix=column.rows.take(users))
                yield f"sales among the user's {name}", sales.score_pairs(asked, candidates)

    def with_items(self, table: Catalogue, new: Ids) -> "PairFeatures":
        positions = len(next(iter(self.by_item.values()))) + np.arange(len(new))
        return replace(
            self,
            by_item={name: np.pad(each, (0, len(new))) for name, each in self.by_item.items()},
            item_columns=tuple(each.with_rows(table, new, positions) for each in self.item_columns),
        )

    def with_changes(self, changes: Changes) -> "PairFeatures":
        name = f"{changes.role}_columns"
        columns = tuple(
            each.with_rows(changes.table, changes.ids, changes.positions)
            for each in getattr(self, name)
        )
        return replace(self, **{name: columns})  # type: ignore[arg-type]

    def _of_history(self, history: History, rows: Indices, items: Indices) -> Columns:
        counts = history.matrix(add=True)
        found, n_events = counts.find(rows, items), history.entries.lengths

        def of_own(values: Array, otherwise: np.float32) -> Array:
            return np.append(values, otherwise)[found]

        def largest(values: Array) -> CSR:
            return history.matrix(values.astype(np.float32))

        yield "user's items", counts.lengths[rows]
        if not self.counts_repeats:
            return
        yield "times had", of_own(counts.values, np.float32(0))
        yield "user's share of repeats", (1 - counts.lengths / np.maximum(n_events, 1))[rows]
        if not self.in_order:
            return
        back = history.baskets_back()
        since_last, since_first = -largest(-back).values, largest(back)
        n_baskets = since_first.row_maxima() + 1
        decayed = history.matrix(BASKET_DECAY ** back.astype(np.float32), add=True).values
        yield "baskets since had", of_own(since_last, NEVER)
        yield "times had lately", of_own(decayed, np.float32(0))
        yield "share of baskets with it", of_own(counts.values / (since_first.values + 2), MISSING)
        yield "user's baskets", n_baskets[rows]
        yield "user's basket size", (n_events / n_baskets)[rows]
        if self.now is None:
            return
        # An event with no time has just happened. For a user who is active, it is now later.
        time = history.column("time")
        age = np.zeros(len(back)) if time is None else np.nan_to_num((self.now - time) / DAY)
        last, first = largest(-age), largest(age)
        idle = -last.row_maxima()
        days = -last.values - np.repeat(np.minimum(idle, 0), counts.lengths)
        gap = (first.values + last.values) / np.maximum(counts.values - 1, 1)
        yield "days since had", of_own(days, NEVER)
        yield "usual days between", of_own(np.where(gap > 0, gap, NEVER), NEVER)
        yield "share of the usual gap passed", of_own(days / np.where(gap > 0, gap, -1), MISSING)
        yield "user's days away", np.maximum(idle, 0)[rows]
        yield "user's days between baskets", ((first.row_maxima() - idle) / n_baskets)[rows]


def _item_statistics(data: Interactions, now: float | None, counts_repeats: bool) -> Columns:
    """Shares and ratios, which keep their meaning when the log grows."""
    buyers, item, n_items = data.item_counts, data.events.item, len(data.items)
    yield "item's share of buyers", buyers / buyers.sum()
    yield "item's share of recent baskets", recent_shares(data)
    if counts_repeats:
        yield "item's repeat rate", (np.bincount(item, minlength=n_items) + 5) / (buyers + 5)
    if now is None or (time := data.events.time) is None:
        return
    for share in RECENT_SHARES:
        recent = data.counts_since(float(np.quantile(time, 1 - share)))
        yield f"item's sales in the last {share:.0%}", recent / recent.sum()
        yield f"item's trend in the last {share:.0%}", (recent + 10 * share) / (buyers + 10)
    _, last = bounds(item, time, n_items)
    yield "days since the item sold", np.clip((now - last) / DAY, 0, NEVER)


def _with_sales(column: TableColumn, data: Interactions) -> TableColumn:
    if isinstance(column.encoder, Numbers):
        return column
    pairs = data.pairs
    groups = column.rows.take(pairs.row_numbers())
    items, shape = np.repeat(pairs.indices, groups.lengths), (groups.width, pairs.width)
    sales = CSR.from_pairs(groups.indices, items, shape, add=True)
    return replace(column, sales=sales.scale_rows(1 / np.maximum(sales.row_sums(), 1)))


def _of_item_column(column: TableColumn, own: CSR, candidates: CSR, rows: Indices) -> Columns:
    name = column.encoder.column
    if isinstance(column.encoder, Terms):
        overlaps = np.empty(len(rows), np.float32)
        overlaps_at(own, column.rows, candidates, overlaps)
        yield f"{name} like the user's", overlaps
        return
    had, places = column.places[own.indices], column.places[candidates.indices]
    sums, counts = (own.with_values(each).row_sums() for each in (np.nan_to_num(had), had >= 0))
    usual = sums / np.where(counts > 0, counts, np.nan)
    yield name, np.fmax(places, MISSING)
    yield f"{name} against the user's usual", np.fmax(places - usual[rows], MISSING)
