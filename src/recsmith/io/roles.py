"""Which column of a log is which: by the options, by an earlier file, by names and by values."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from recsmith.arrays import Doubles
from recsmith.data.baskets import names_sessions
from recsmith.data.report import ReadReport
from recsmith.data.timeline import DAY
from recsmith.errors import DataError
from recsmith.io import columns, feedback
from recsmith.io.conditions import parse_conditions
from recsmith.io.keys import MIN_SHARED
from recsmith.io.options import ReadOptions
from recsmith.io.orders import order_key
from recsmith.io.sample import MIN_ROWS, MOSTLY, Cells, Sample, flag
from recsmith.io.times import read_times
from recsmith.runtime.options import log

# In the order in which they are printed. There may be several statuses: "status 2" and so on.
ROLES = (
    *("user", "item", "time", "month", "day", "clock", "rating", "quantity", "order", "basket"),
    *("event", "status", "weight", "title"),
)
# A weight may be taken from the rating or the quantity, and a basket from the time.
SHARING_ROLES = ("basket", "weight")
# Past this many, a column gets a role only by a usual name or an option.
MAX_COLUMNS = 300
UNIX_TIME = r"\d{8,19}([.,]\d+)?|\d[.,]\d+[eE]\+\d+"
EMAIL, ASIN = r"\S+@\S+\.\w+", r"B0[0-9A-Z]{8}|\d{9}[\dX]"
TIME_HINT = re.compile(
    r"(?i:date|time|stamp|when|day|created|datum|fecha|[\W_](at|on|ts|dt)$)|[a-z](At|On)$"
)
# Columns that a log has beside its users and items, and that no elimination should leave as those.
OTHER_NAMES = re.compile(
    "^(column\\d*|unnamed\\d*|index|row.*|id)$|price|amount|total|cost|revenue|value|count|weight"
    "|categor|brand|store|shop|channel|country|city|region|page|campaign|order|line|event|payment"
    "|transaction|genre|tag|age$|gender|sex|type|group|segment|rank|score|year|month|week|day"
    "|test|train|split|fold|promo|sale|gift"
)


class RoleAssigner:
    """Has a method for each role, which finds its column among those that are still free."""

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

    def assign(self) -> dict[str, str]:
        if not self.follow_earlier():
            self.unnamed = []
        finders = {
            "user": self.user,
            "item": self.item,
            "time": self.time,
            "clock": self.clock,
            "quantity": self.quantity,
            "event": self.event,
            "order": self.order,
            "basket": self.basket,
        }
        self.fill(finders)
        self.fill({role: partial(self.left_over, role) for role in ("user", "item")})
        self.date_parts()
        self.fill({"rating": self.rating, "title": self.title})
        if "status" not in self.given:
            for at, name in enumerate(self.statuses(), 1):
                self.roles["status" if at == 1 else f"status {at}"] = name
        self.require()
        return dict(sorted(self.roles.items(), key=lambda each: ROLES.index(each[0].split()[0])))

    def fill(self, finders: Mapping[str, Callable[[], str | None]]) -> None:
        for role, finder in finders.items():
            if role not in self.given and role not in self.roles and (name := finder()):
                self.roles[role] = name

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

    def user(self) -> str | None:
        found = self.candidates("user")
        best = self.best_id("user", found)
        fullest = max(found, key=lambda name: self.sample[name].filled_share, default=None)
        if best and fullest and names_sessions(best) and best == fullest:
            known = [name for name in found if not names_sessions(name)]
            if known and self.sample[known[0]].filled_share > 1 - MOSTLY:
                readings = {
                    "rows without it are to be dropped": flag("user-col", known[0]),
                    "each session is a user": flag("user-col", best),
                }
                doubt = f"Most rows have no {known[0]!r}"
                raise self.sample.question(doubt, readings, [known[0], best])
        return best

    def item(self) -> str | None:
        found = self.candidates("item")
        if not found and "user" in self.roles:  # a log may have only its description
            found = {n: 0 for n in self.candidates("title") if columns.plain(n) != "name"}
        if len(found) > 1 and self.options.items is not None and self.earlier is None:
            shares = {name: self.listed_share(self.sample[name]) for name in found}
            found = {n: at for n, at in found.items() if shares[n] >= max(shares.values()) / 2}
        for name in [n for n in found if len(found) > 1 and not columns.plain(n).endswith("id")]:
            cells, others = self.sample[name], (self.sample[n] for n in found if n != name)
            if cells.are_line_numbers and not any(map(cells.determine, others)):
                del found[name]
        return self.best_id("item", found)

    def best_id(self, role: str, found: dict[str, float]) -> str | None:
        if len(found) > 1:
            found = self.prefer(found, lambda cells: not cells.are_nested)
            found = self.prefer(found, lambda cells: cells.n_distinct > 1 and not cells.are_dates)
            found = self.prefer(found, lambda cells: not cells.are_row_numbers)
            found = self.best_tier(found)
            found = self.prefer(found, lambda cells: not cells.are_unique)
        return self.one_of(role, list(found), lambda a, b: a.determine(b) and b.determine(a))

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

    def time(self) -> str | None:
        found = self.candidates("time")
        if len(found) > 1:
            dates = {n: at for n, at in found.items() if not self.sample[n].are_clock_times}
            found = dates or found
        wanted = "order" not in self.given if self.earlier is None else "time" in self.before
        if not found and wanted:
            found = dict.fromkeys(filter(self.holds_times, self.free()), 0)
            for owner in self.owners():
                if len(found) > 1:  # rather than the day on which a user joined
                    own = [n for n in found if not owner.determine(self.sample[n])]
                    found = dict.fromkeys(own, 0) or found
        if self.unnamed:
            return next(iter(found), None)
        return self.one_of("time", list(self.best_tier(found)), self.are_close)

    def date_parts(self) -> None:
        """A year, a month and a day are the time, unless they go with the user or the item."""
        if (
            self.earlier is not None
            or self.roles.keys() & {"time", "order"}
            or "time" in self.given
        ):
            return
        own = {columns.plain(name): name for name in self.free()}
        for start in [word.removesuffix("year") for word in own if word.endswith("year")]:
            parts = [own.get(start + part, "") for part in ("year", "month", "day")]
            if all(parts) and not columns.OTHER_DATES.search(start):
                day = self.sample[parts[2]]
                is_own = not any(each.determine(day, exactly=True) for each in self.owners())
                if is_own and day.share(r"[0-3]?\d") > MOSTLY:
                    self.roles |= zip(("time", "month", "day"), parts, strict=True)
                    return

    def owners(self) -> list[Cells]:
        return [self.sample[self.roles[role]] for role in ("user", "item") if role in self.roles]

    def holds_times(self, name: str) -> bool:
        word, table = columns.plain(name), self.sample.table
        is_hinted = bool(TIME_HINT.search(name))
        if columns.OTHER_DATES.search(word) or self.roles.get("weight") == name:
            return False
        if name in self.unnamed or re.search("(time|stamp|date|_at|_ts)$", name.lower()):
            cells = self.sample[name]
            if name in self.unnamed[:2] and not (cells.are_dates or self.is_no_id(name)):
                return False
            if cells.share(UNIX_TIME) > MOSTLY and self.are_recent(cells):
                return cells.filled_share > 0.5
        if table.typed and not (name in table.dated or name in self.unnamed or is_hinted):
            return False  # a column of a typed source is not loaded just to be looked at
        return self.sample[name].are_dates and self.sample[name].filled_share >= 0.5

    def is_no_id(self, name: str) -> bool:
        """Whether one of the first two columns hardly repeats, while two others could be IDs."""
        cells, others = self.sample[name], (self.sample[n] for n in self.unnamed if n != name)
        n_ids = sum(each.could_be_ids and each.share(UNIX_TIME) < MOSTLY for each in others)
        return n_ids > 1 and cells.n_distinct > 0.9 * len(cells.column)

    def seconds(self, cells: Cells) -> Doubles:
        with suppress(DataError):
            return read_times(cells.column, "time", self.options.day_first)
        return np.full(len(cells.column), np.nan)

    def are_recent(self, cells: Cells) -> bool:
        """Long IDs are no times: as such, they would lie outside 1990 to 2040."""
        years = 1970 + self.seconds(cells)[cells.is_filled] / (365.25 * DAY)
        return bool(((years > 1990) & (years < 2040)).mean() > MOSTLY)

    def are_close(self, first: Cells, second: Cells) -> bool:
        apart = np.abs(self.seconds(first) - self.seconds(second))
        apart = apart[first.is_filled & second.is_filled]
        return len(apart) >= MIN_ROWS and (apart <= DAY).mean() > MOSTLY

    def clock(self) -> str | None:
        """The time of day, where the time column has only dates."""
        if "time" not in self.roles:
            return None
        named = [name for name in self.free() if re.search("time|zeit|hora", columns.plain(name))]
        found = [n for n in named or self.unnamed if n in self.free()]
        found = [name for name in found if self.sample[name].are_clock_times]
        found = columns.usual(found, "time") or found
        if len(found) != 1 or (self.seconds(self.sample[self.roles["time"]]) % DAY > 0).any():
            return None
        return found[0]

    def quantity(self) -> str | None:
        found = columns.usual(self.free(), "quantity")
        found = found or [self.sample.table.guesses.get("quantity", "")]
        return self.one_of("quantity", found, lambda a, b: a.texts.equals(b.texts))

    def event(self) -> str | None:
        """Without weights, event types matter only if some are dislikes or undo an event."""
        found = self.candidates("event")
        if self.options.event_weights and not self.unnamed:
            return self.one_of("event", columns.usual(list(found), "event"), lambda *_: False)
        if len(self.unnamed) > 2:
            found |= {name: 1 for name in self.unnamed[1:] if name in self.free()}
        shares = {name: feedback.known_share(self.sample[name]) for name in found}
        known = [name for name, at in found.items() if shares[name] > (0.5 if at >= 1 else 0)]
        return max(known, key=lambda name: shares[name], default=None)

    def statuses(self) -> list[str]:
        """A state or an amount is one only if it shows refunds. A condition keeps its column."""
        named, found = self.candidates("status"), []
        has_signs = bool(self.roles.keys() & {"quantity", "weight"})
        for name in self.unconditioned():
            is_amount = bool(columns.AMOUNT.fullmatch(columns.plain(name))) and not has_signs
            if not (name in named or is_amount or columns.plain(name) == "state"):
                continue
            undone = feedback.are_undone(self.sample[name].column, name)
            is_most = undone.sum() > len(undone) / 2 and name not in self.before.values()
            if is_most and not is_amount and self.earlier is None and len(undone) >= MIN_ROWS:
                readings = {
                    "those rows are to be dropped": flag("status-col", name),
                    "every row counts": "--status-col none",
                }
                doubt = f"By {name!r}, {undone.mean():.0%} of the rows were undone"
                raise self.sample.question(doubt, readings, [name])
            if name in named or (undone.any() and not (is_most and is_amount)):
                found.append(name)  # spending is often written below 0 throughout
        return sorted(found)

    def unconditioned(self) -> list[str]:
        conditions = parse_conditions(self.options.where)
        used = {columns.find(self.sample.names, each.column) for each in conditions}
        return [name for name in self.free() if name not in used]

    def order(self) -> str | None:
        found = columns.usual(self.free(), "order")
        return found[0] if len(found) == 1 else None

    def basket(self) -> str | None:
        if self.earlier is not None and "basket" not in self.before:
            return None
        tiers = self.candidates("basket")
        found = [name for name, at in tiers.items() if at == min(tiers.values())]
        if not found:
            return key if (key := order_key(self.sample)) in self.free() else None
        found.sort(key=lambda name: (columns.plain(name).endswith("id"), name))  # numbers count up
        if len(found) > 1:
            found = list(self.best_tier(dict.fromkeys(found, 0)))
        if all(self.sample[name].determine(self.sample[found[0]]) for name in found[1:]):
            return found[0]
        log.warning(  # the log can be read without
            "The basket could be the column %s, so neither is used; say which with --basket-col.",
            " or ".join(map(repr, found)),
        )
        return None

    def rating(self) -> str | None:
        sample, is_asked = self.sample, self.options.min_rating is not None
        if sample.table.guesses.get("quantity"):  # a sparse matrix has ratings on request
            return sample.table.guesses["rating"] if is_asked else None
        others = [name for name in self.free() if name not in self.roles.values()]
        # A few later rows cannot overturn what the first file showed.
        found = {
            name: at
            for name, at in self.candidates("rating").items()
            if at < 1 or (name in others and not self.before and feedback.is_scale(sample, name))
        }
        if "quantity" in self.roles:  # on an invoice, the rate is the price
            found = {name: at for name, at in found.items() if columns.plain(name) != "rate"}
        found = found or {
            n: 0 for n in self.unnamed if n in others and feedback.is_scale(sample, n)
        }
        if not (found or self.before or self.unnamed or "event" in self.roles):
            self.refuse_unknown_scale([name for name in others if name in self.unconditioned()])
        best = [name for name, at in found.items() if at == min(found.values())]
        name = self.one_of("rating", best, lambda a, b: a.texts.equals(b.texts))
        if name is None or is_asked:
            return name
        return name if feedback.are_ratings(sample, name, self.owners()) else None

    def refuse_unknown_scale(self, others: Sequence[str]) -> None:
        """The one other column of a log may tell likes from dislikes under any name."""
        if len(others) != 1 or OTHER_NAMES.search(columns.plain(others[0])):
            return
        name, cells = others[0], self.sample[others[0]]
        are_opinions = feedback.look_like_opinions(cells, name)
        if are_opinions and not any(each.determine(cells) for each in self.owners()):
            doubt = f"{name!r} may tell likes from dislikes"
            raise feedback.rating_question(self.sample, name, doubt)

    def title(self) -> str | None:
        """Not a plain "name", which is as likely the customer's, nor the title of a review."""
        if self.options.items is not None or "item" not in self.roles:
            return None
        item = self.roles["item"]
        parent, cells = item[: item.rfind(".") + 1], self.sample[item]
        for name in self.candidates("title"):
            is_beside = name.startswith(parent) and "." not in name[len(parent) :]
            if is_beside and columns.plain(name) != "name":
                least = cells.n_distinct * self.sample[name].filled_share / 2
                if len(cells.column) < MIN_ROWS or self.sample[name].n_distinct >= least:
                    return name
        return None

    def left_over(self, role: str) -> str | None:
        """By position where there are no names, and else the one column that could be IDs."""
        sample, other = self.sample, self.roles.get("item" if role == "user" else "user")
        free = [name for name in self.free() if name not in self.roles.values()]
        if not self.unnamed:
            free = [
                n for n in free if not (columns.is_usual(n) or OTHER_NAMES.search(columns.plain(n)))
            ]
            free = [n for n in free if sample[n].could_be_ids]
            free = [n for n in free if other and not sample[other].determine(sample[n])]
            free = [n for n in free if re.search(f"{columns.ID}$", columns.plain(n))] or free
            return free[0] if len(free) == 1 and other and not sample[other].are_unique else None
        free = [name for name in free if name in self.unnamed]
        if role == "user" and len(free) > 2 and sample[free[0]].are_row_numbers:
            is_item = sample[free[2]].could_be_ids and not feedback.is_scale(sample, free[2])
            return free[1] if is_item else free[0]  # else each user has one row
        if role == "user" and len(free) > 1 and not other and self.are_swapped(*free[:2]):
            readings = {f"it is column {name}": flag("user-col", name) for name in free[1::-1]}
            raise sample.question("The item seems to come before the user", readings)
        if role == "item" and other in self.unnamed and "user" not in self.given:
            free = [name for name in free if self.unnamed.index(name) > self.unnamed.index(other)]
        if role == "item" and free:  # as with an artist, and then a track
            free = [name for name in free if not sample[name].are_measures] or free
            cells = sample[free[0]]
            finer = [
                n for n in free[1:] if sample[n].determine(cells) and not cells.determine(sample[n])
            ]
            return self.one_of("item", [free[0], *finer[:1]], lambda *_: False)
        return next(iter(free), None)

    def are_swapped(self, *names: str) -> bool:
        """Whether only the first column looks like items, or only the second like users."""
        first, second = (self.sample[name] for name in names)
        if self.earlier is not None or len(first.column) < MIN_ROWS:
            return False
        if self.options.items is not None and self.listed_share(second) < MIN_SHARED:
            return self.listed_share(first) > MOSTLY
        are_products = (
            first.mostly(ASIN) and first.share(r"\d+") < MOSTLY and not second.mostly(ASIN)
        )
        return are_products or (second.mostly(EMAIL) and not first.mostly(EMAIL))

    def require(self) -> None:
        names = self.sample.names
        needed = {"user": True, "item": True, "event": self.options.event_weights}
        for role in (role for role, is_needed in needed.items() if is_needed):
            if role not in self.roles:
                readings = {"one of them is": f"--{role}-col NAME"}
                if role == "user" and "basket" in self.roles:
                    readings["each order stands alone"] = flag("user-col", self.roles["basket"])
                elif not self.unnamed:
                    readings["that row is data"] = "--no-header"
                if role == "item":
                    readings["a row holds several items"] = "--layout"
                listed = ", ".join(map(repr, names[:50]))
                raise self.sample.question(f"There is no {role} column among {listed}", readings)
        if self.roles["user"] == self.roles["item"]:
            raise DataError(
                f"{self.roles['user']!r} cannot be both the user and the item; name two columns."
            )
        if self.options.min_rating is not None and "rating" not in self.roles:
            raise DataError(
                f"--min-rating needs a rating column among {', '.join(map(repr, names))}; "
                "name it with --rating-col."
            )
