"""The table of items, or of users, as rules read it: conditions become masks, and caps groups.

Reading cells needs pandas. A model saves its rules as arrays too, so a server starts without it.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from recsmith.arrays import Array, Doubles, Floats, Indices, Mask
from recsmith.data.catalogue import TITLE, Catalogue
from recsmith.data.ids import Ids
from recsmith.data.interactions import Interactions
from recsmith.data.timeline import DAY
from recsmith.errors import DataError, SettingError
from recsmith.kernels.csr import CSR
from recsmith.scoring.rules import Rules
from recsmith.scoring.scorer import EVERYTHING

if TYPE_CHECKING:
    from recsmith.io.conditions import Condition

T = TypeVar("T")

MAX_REMEMBERED = 64
RELATIVE = re.compile(r"[=<>~]\s*@")


class Caps(NamedTuple):
    """Each item's groups, and how many items of each group a list may hold."""

    groups: CSR
    limits: Indices


class RuleArrays(NamedTuple):
    """The rules that are the same for every list, with an entry for each item."""

    allowed: Mask = EVERYTHING
    boost: Floats | None = None
    caps: Caps | None = None

    def only(self, allowed: Mask) -> "RuleArrays":
        return self._replace(allowed=allowed & self.allowed if len(self.allowed) else allowed)

    def boosted(self, items: Mask, factor: float) -> "RuleArrays":
        factors = np.float32(factor) * items + ~items  # quicker than `np.where`
        return self._replace(boost=factors if self.boost is None else factors * self.boost)


NO_ARRAYS = RuleArrays()


def is_relative(condition: str) -> bool:
    """Whether it refers to the item that is asked about. In quotes, @ is a plain character."""
    return RELATIVE.search(condition) is not None


class Attributes:
    """The rows of `table` for `ids`, by position. `role` is "item" or "user".

    A server is asked for the same few rules all day, so their arrays are remembered.
    """

    def __init__(self, table: Catalogue | None, ids: Ids, role: str) -> None:
        self.table, self.ids, self.role = table, ids, role
        self._memory: dict[Hashable, object] = {}

    @cached_property
    def titles(self) -> pa.Array | None:
        return self._rows[TITLE].combine_chunks() if TITLE in self._rows.column_names else None

    def column(self, name: str) -> pa.Array:
        """To be shown beside a list. Numbers that a file held as text are numbers."""
        from recsmith.io.cells import is_text

        def read() -> pa.Array:
            if not (self._kind(name) == "number" and is_text(self._rows[name])):
                return self._rows[name].combine_chunks()
            numbers = self._numbers(name)
            is_whole = not np.nan_to_num(np.modf(numbers)[0]).any()
            column = pa.array(numbers, from_pandas=True)
            return column.cast(pa.int64(), safe=False) if is_whole else column

        return self._remembered(("column", name := self.named(name)), read)

    def named(self, name: str) -> str:
        from recsmith.io import columns

        if self.table is None or self._rows.num_columns == 0:
            raise SettingError(
                f"The model has no {self.role} attributes to go by; fit it with --{self.role}s."
            )
        spellings = self.table.spellings
        return spellings[columns.named(list(spellings), name)]

    def arrays(self, rules: Rules, base: RuleArrays, strict: bool = True) -> RuleArrays:
        """`base`, narrowed by `rules`. With `strict`, a value that no row has is refused."""
        for ids, is_allowed in ((rules.allow, True), (rules.exclude, False)):
            if isinstance(ids, list):
                listed = np.zeros(len(self.ids) + 1, bool)
                listed[self.ids.find(ids)] = True
                base = base.only(listed[:-1] == is_allowed)
        for text in rules.where or ():
            if not is_relative(text):
                base = base.only(self._meeting(text, strict))
        for text, factor in (rules.boost or {}).items():
            if not is_relative(text):
                base = base.boosted(self._meeting(text, strict), factor)
        if rules.cap:
            key = "caps", id(base.caps), *rules.cap.items()
            cap, earlier = rules.cap, base.caps
            base = base._replace(caps=self._remembered(key, lambda: self._caps(cap, earlier)))
        return base

    def relative_to(self, text: str, items: Array) -> Mask:
        """Marks what meets a condition such as `brand=@brand`, for an item or a basket.

        `=` holds for a value of any of `items`, and the other operators must hold for all.
        """
        from recsmith.io.conditions import ORDERINGS

        condition = self._remembered(("condition", text), lambda: self._condition(text))
        ours, theirs = condition.column, self.named(condition.value[1:])
        if compare := ORDERINGS.get(condition.operator):
            bounds = self._numbers(theirs)[items]
            if len(bounds := bounds[~np.isnan(bounds)]) == 0:
                return np.zeros(len(self.ids), bool)
            bound = bounds.min() if "<" in condition.operator else bounds.max()
            return np.asarray(compare(self._numbers(ours), bound))
        if "~" in condition.operator:
            raise SettingError(f"In {text!r}, @ goes with = != > >= < or <=, and not with ~.")
        (values, groups), (their_values, their_groups) = self._groups(ours), self._groups(theirs)
        wanted = their_groups.take(items).indices
        if ours != theirs:
            wanted = values.locate(their_values.subset(np.unique(wanted)))
        shares = np.zeros(len(self.ids), bool)
        shares[self._remembered(("members", ours), groups.transposed).take(wanted).indices] = True
        return ~shares if condition.operator == "!=" else shares

    def _meeting(self, text: str, strict: bool) -> Mask:
        def find() -> tuple[Mask, str | None]:
            condition = self._condition(text)
            column = self._rows[condition.column]
            # That no item is at 0 today is no fault in `stock!=0`.
            is_number = self._kind(condition.column) == "number"
            return condition.holds(column), None if is_number else condition.unknown_value(column)

        holds, unknown = self._remembered(("where", text), find)
        if unknown and strict:
            raise DataError(unknown)
        return holds

    def _condition(self, text: str) -> "Condition":
        from recsmith.io.conditions import parse_conditions

        (condition,) = parse_conditions(text)
        name = self.named(condition.column)
        return replace(condition, column=name, tagged=self._kind(name) == "tags")

    def _caps(self, cap: Mapping[str, int], earlier: Caps | None) -> Caps:
        parts = [earlier] if earlier else []
        for name, most in cap.items():
            groups = self._groups(self.named(name))[1]
            parts.append(Caps(groups, np.full(groups.width, min(most, len(self.ids)), np.int32)))
        groups = CSR.side_by_side([each.groups for each in parts], len(self.ids))
        return Caps(groups, np.concatenate([each.limits for each in parts]))

    def _groups(self, name: str) -> tuple[Ids, CSR]:
        """A column's values, and those of each row: one, or several if they are tags."""
        from recsmith.features.columns import term_counts

        kind = "tags" if self._kind(name) == "tags" else "category"
        return self._remembered(("groups", name), lambda: term_counts(self._rows[name], kind))

    def _numbers(self, name: str) -> Doubles:
        """A column of numbers or of dates."""
        from recsmith.io.cells import read_numbers
        from recsmith.io.times import read_times

        def read() -> Doubles:
            try:
                return read_numbers(self._rows[name], name, None)
            except DataError as error:
                try:
                    return read_times(self._rows[name], name, None, {})
                except DataError:
                    raise error from None

        return self._remembered(("numbers", name), read)

    def _kind(self, name: str) -> str:
        """A column that came later, or is no feature, has had none inferred."""
        from recsmith.io.kinds import infer_kind

        known = self.table and self.table.kinds.get(name)
        return known or self._remembered(("kind", name), lambda: infer_kind(self._rows[name], name))

    @cached_property
    def _rows(self) -> pa.Table:
        return pa.table({}) if self.table is None else self.table.attributes_of(self.ids)

    def _remembered(self, key: Hashable, make: Callable[[], T]) -> T:
        if (found := self._memory.get(key)) is None:
            if len(self._memory) >= MAX_REMEMBERED:
                self._memory.clear()
            found = self._memory[key] = make()
        return found  # type: ignore[return-value]


def relative_conditions(rules: Iterable[Rules]) -> list[tuple[str, float | None]]:
    """Each with its boost, or with None if it is a filter."""
    return [
        (text, factor)
        for each in rules
        for text, factor in (*dict.fromkeys(each.where or ()).items(), *(each.boost or {}).items())
        if is_relative(text)
    ]


def check_rules(rules: Rules, data: Interactions) -> None:
    """Refuse rules that name what the data lacks, before any work is done."""
    if not rules:
        return
    table = data.catalogue
    attributes = Attributes(table, table.ids if table else data.items, "item")
    attributes.arrays(rules, NO_ARRAYS)
    for text, _ in relative_conditions([rules]):
        attributes.relative_to(text, np.empty(0, np.int32))
    if rules.not_within_days:
        start_of_last(rules.not_within_days, data)


def start_of_last(days: float, data: Interactions) -> float:
    """The time at which the last days of a log begin."""
    if data.timeline is None:
        raise DataError("not_within_days needs times; name their column with --time-col.")
    return data.timeline.now() - days * DAY
