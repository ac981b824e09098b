"""The roles that a table's columns have so far, and how one is chosen among several."""

import re
from collections.abc import Callable, Sequence

from recsmith.data.report import ReadReport
from recsmith.io import columns
from recsmith.io.options import ReadOptions
from recsmith.io.sample import MIN_ROWS, Cells, Sample, flag

# A weight may be taken from the rating or the quantity, and a basket from the time.
SHARING_ROLES = ("basket", "weight")
# Past this many, a column gets a role only by a usual name or an option.
MAX_COLUMNS = 300


class Assignment:
    """Starts with the roles that the options and an `earlier` file give."""

    def __init__(
        self,
        sample: Sample,
        options: ReadOptions,
        earlier: ReadReport | None,
        listed_share: Callable[[Cells], float],
    ) -> None:
        """`listed_share` tells how many of a column's values the table of items has."""
        self.sample, self.options, self.listed_share = sample, options, listed_share
        ignored = {
            name.removesuffix("_col"): columns.IGNORE
            for name, value in (earlier.options if earlier else {}).items()
            if name.endswith("_col") and value == columns.IGNORE
        }
        self.given, self.earlier = ignored | options.named_columns(), earlier
        self.before = {} if earlier is None else earlier.columns
        names, guesses = sample.names, sample.table.guesses
        self.roles = {
            role: columns.named(names, name)
            for role, name in self.given.items()
            if name != columns.IGNORE or name in names
        }
        self.names = names[:MAX_COLUMNS] + [n for n in names[MAX_COLUMNS:] if columns.is_usual(n)]
        self.unnamed = [
            n for n in self.names if guesses and (n.isdecimal() or n in guesses.values())
        ]
        if not self.follow_earlier():
            self.unnamed = []

    def follow_earlier(self) -> bool:
        """Takes the first file's columns. Returns whether those without a name are still open."""
        names, before = self.sample.names, self.before
        if not before:
            return True
        by_position = self.earlier is not None and self.earlier.is_headerless
        if by_position and not (self.unnamed and set(before.values()) <= set(names)):
            return True  # positions mean the same only among as many columns
        own = dict(
            zip(columns.respelled(names, {n: n for n in before.values()}), names, strict=True)
        )
        free = set(names) - {n for r, n in self.roles.items() if r not in SHARING_ROLES}
        for role, name in before.items():
            if role not in self.given and role.split()[0] != "status" and own.get(name) in free:
                self.roles[role] = own[name]
        return not (self.unnamed and {"user", "item"} <= self.roles.keys())

    def free(self) -> list[str]:
        taken = {name for role, name in self.roles.items() if role not in SHARING_ROLES}
        return [name for name in self.names if name not in taken]

    def candidates(self, role: str) -> dict[str, float]:
        """The free columns with a usual name, and their tiers. IDs may also have a prefix."""
        found = columns.ranked(self.free(), role)
        for name in self.free() if role in ("user", "item", "basket") else ():
            tiers = columns.ranked(columns.without_prefix(name), role).values()
            if tiers and name not in found and self.sample[name].could_be_ids:
                found[name] = min(tiers) + 0.75
        return found

    def prefer(self, found: dict[str, float], test: Callable[[Cells], bool]) -> dict[str, float]:
        """Those that pass, if the sample is large enough to tell and any does."""
        passed = {name: at for name, at in found.items() if test(self.sample[name])}
        can_tell = all(len(self.sample[name].column) >= MIN_ROWS for name in found)
        return passed if passed and can_tell else found

    def best_tier(self, found: dict[str, float]) -> dict[str, float]:
        """Those with the most usual names, among the ones that are not far emptier than others."""
        if len(found) > 1:
            fullest = max(self.sample[name].filled_share for name in found)
            found = self.prefer(found, lambda cells: cells.filled_share >= fullest / 2)
        return {name: at for name, at in found.items() if at == min(found.values())}

    def one_of(
        self, role: str, names: Sequence[str], are_alike: Callable[[Cells, Cells], bool]
    ) -> str | None:
        """Columns that say the same need no question: the fullest is taken, and an ID first."""
        if len(names) < 2:
            return next(iter(names), None)

        def rank(name: str) -> tuple[float, float, bool, str]:
            cells, word = self.sample[name], columns.plain(name)
            is_id = bool(re.search(f"{columns.ID}$|sku$|stamp$", word))
            return -round(cells.filled_share * 20), round(cells.share(r"\D* \D*")), not is_id, word

        best = min(names, key=rank)
        if all(name == best or are_alike(self.sample[best], self.sample[name]) for name in names):
            return best
        readings = {f"it is {name!r}": flag(f"{role}-col", name) for name in names}
        doubt = f"The {role} could be the column {' or '.join(map(repr, names))}"
        raise self.sample.question(doubt, readings, names)

    def owners(self) -> list[Cells]:
        return [self.sample[self.roles[role]] for role in ("user", "item") if role in self.roles]
