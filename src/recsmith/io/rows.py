"""Which rows of a log count, and for how much."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from recsmith.arrays import Doubles, Floats, Mask
from recsmith.data.history import Events
from recsmith.data.report import ColumnFormat, ReadReport
from recsmith.io import columns, feedback
from recsmith.io.cells import is_text, read_numbers
from recsmith.io.conditions import Condition
from recsmith.io.feedback import DISLIKED, LIKED, SEEN
from recsmith.io.options import ReadOptions
from recsmith.io.sample import Sample
from recsmith.io.weights import checked_weights, event_weights

# Beyond these, a cell is a placeholder or garbage, and counts as a gap.
LATEST_TIME, LARGEST_NUMBER = 1e12, 1e38
# A rating that more of the rows lack is one that only some kinds of event have.
MAX_GAP_SHARE = 0.5
# Most large logs hold only numbers, which are much cheaper to parse as such than through text.
ID_ROLES, NUMBER_ROLES = ("user", "item"), ("time", "rating", "quantity", "weight")
NUMERIC_TYPES = dict.fromkeys((*ID_ROLES, "basket"), pa.uint32()) | dict.fromkeys(
    NUMBER_ROLES, pa.float64()
)


class RowReader:
    """Reads one column at a time, and drops each row under the first reason that applies."""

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
            and (
                role not in NUMBER_ROLES
                or (options.decimal or self.forms[name].get("decimal")) != ","
            )
        }
        if table.sample:  # a parse that fails is one too many
            types = {name: kind for name, kind in types.items() if sample[name].are_plain(kind)}
        self.loaded = table.load(list(self.uses), types)
        self.held: dict[str, pa.ChunkedArray] = {}
        self.dropped = Counter(self.loaded.unreadable)
        self.keep = np.ones(0, bool)
        self.unused = [n for n in table.names if columns.plain(n) == "weight" and n not in keys]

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


class FeedbackReader(RowReader):
    """Reads what the rows say of their items: returns, types of event, ratings and weights."""

    expects_all_types = True
    rated: Mask | None = None  # the rows that give an opinion, if not all do

    def drop_returns(self) -> None:
        """A view has no quantity, which a log with types of event may write as 0."""
        if name := self.roles.get("quantity"):
            quantity = read_numbers(self.column(name), name, self.options.decimal, signs_only=True)
            is_return = quantity < 0 if "event" in self.roles else quantity <= 0
            self.drop("with a quantity of zero or less", is_return)
        for name in [name for role, name in self.roles.items() if role.startswith("status")]:
            reason = "skipped" if "skip" in name.lower() else "refunded or cancelled"
            self.drop(reason, feedback.are_undone(self.column(name), name))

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
        """Where only the types of events tell dislikes, they give the ratings."""
        is_as_before = self.earlier.min_rating is not None and "rating" not in self.earlier.columns
        if (
            rating is None
            and (self.keep & (self.disliked | self.liked if is_as_before else self.disliked)).any()
        ):
            self.rated = self.liked | self.disliked
            kinds = np.select([self.disliked, self.liked], [DISLIKED, LIKED], SEEN)
            return kinds.astype(np.float32)
        return rating

    def dislikes(self, events: Events) -> tuple[float | None, Mask]:
        """The lowest rating that counts, and the rows below it, which are no longer kept."""
        if events.rating is None or not self.keep.any():
            return None, np.zeros(len(events), bool)
        threshold = self.options.min_rating
        if threshold is None:
            threshold = self.earlier.min_rating
        if "rating" not in self.roles:
            threshold, low = threshold or SEEN, self.disliked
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

    def latest(self, events: Events, disliked: Mask, threshold: float | None) -> Mask:
        """Drops what a pair's latest rating contradicts, and returns the other dislikes."""
        if not disliked.any():
            return disliked
        rated = np.ones(len(events), bool) if self.rated is None else self.rated | disliked
        stale = feedback.overruled(events, disliked, rated, self.keep | disliked)
        self.keep &= ~stale
        is_rated = "rating" in self.roles and threshold is not None
        self.count(f"rated below {threshold:g}" if is_rated else "disliked", disliked & ~stale)
        self.count("overruled by the latest rating", stale)
        return disliked & ~stale

    def read_ratings(self, column: pa.ChunkedArray, name: str) -> Doubles:
        rating = feedback.from_words(column) if is_text(column) else None
        rating = self.numbers(column, name) if rating is None else rating
        return 1 - rating if feedback.tells_dislikes(name) else rating

    def ratings(self) -> Floats | None:
        rating = self.optional("rating", self.with_unrated)
        with np.errstate(over="ignore"):  # in rows that are dropped
            return None if rating is None else rating.astype(np.float32)

    def with_unrated(self, column: pa.ChunkedArray, name: str) -> Doubles:
        """The ratings. The events that have none are left out of `rated`."""
        rating = self.read_ratings(column, name)
        form, given = self.forms[name], self.options.unrated
        gaps = np.isnan(rating)
        if given == columns.IGNORE:
            form.pop("unrated", None)
        elif given is not None:
            form["unrated"] = float(given)
        if self.is_first and self.options.min_rating is None and not gaps.all():
            if gaps.any() and ("event" in self.roles or gaps[self.keep].mean() > MAX_GAP_SHARE):
                form["optional"] = True
            is_known = self.keep & np.isfinite(rating)
            known = rating if is_known.all() else rating[is_known]
            mark = None if given is not None else feedback.unrated_value(known, self.sample, name)
            if mark is not None:
                form["unrated"] = mark
        if "unrated" in form or "optional" in form:
            self.rated = (rating != form.get("unrated")) & ~(gaps & ("optional" in form))
            rating[~self.rated] = 0
        return rating

    def weights(self) -> Floats | None:
        weight = self.type_weight
        if name := self.roles.get("weight"):
            column = self.column(name)
            given = checked_weights(self.numbers(column, name), column, name, self.keep)
            self.drop("with no weight", np.isnan(given))
            self.drop("with a weight of zero or less", given <= 0)
            weight = given if weight is None else weight * given
        return weight
