"""Which columns are the user, the item, the basket and the title."""

import re

from recsmith.data.baskets import names_sessions
from recsmith.io import columns, feedback
from recsmith.io.keys import MIN_SHARED
from recsmith.io.orders import order_key
from recsmith.io.roles.base import Assignment
from recsmith.io.sample import MIN_ROWS, MOSTLY, flag
from recsmith.runtime.options import log

EMAIL, ASIN = r"\S+@\S+\.\w+", r"B0[0-9A-Z]{8}|\d{9}[\dX]"


def user(draft: Assignment) -> str | None:
    found = draft.candidates("user")
    best = _best_id(draft, "user", found)
    fullest = max(found, key=lambda name: draft.sample[name].filled_share, default=None)
    if best and fullest and names_sessions(best) and best == fullest:
        known = [name for name in found if not names_sessions(name)]
        if known and draft.sample[known[0]].filled_share > 1 - MOSTLY:
            readings = {
                "rows without it are to be dropped": flag("user-col", known[0]),
                "each session is a user": flag("user-col", best),
            }
            doubt = f"Most rows have no {known[0]!r}"
            raise draft.sample.question(doubt, readings, [known[0], best])
    return best


def item(draft: Assignment) -> str | None:
    found = draft.candidates("item")
    if not found and "user" in draft.roles:  # a log may have only its description
        found = {n: 0 for n in draft.candidates("title") if columns.plain(n) != "name"}
    if len(found) > 1 and draft.options.items is not None and draft.earlier is None:
        shares = {name: draft.listed_share(draft.sample[name]) for name in found}
        found = {n: at for n, at in found.items() if shares[n] >= max(shares.values()) / 2}
    for name in [n for n in found if len(found) > 1 and not columns.plain(n).endswith("id")]:
        cells, others = draft.sample[name], (draft.sample[n] for n in found if n != name)
        if cells.are_line_numbers and not any(map(cells.determine, others)):
            del found[name]
    return _best_id(draft, "item", found)


def basket(draft: Assignment) -> str | None:
    if draft.earlier is not None and "basket" not in draft.before:
        return None
    tiers = draft.candidates("basket")
    found = [name for name, at in tiers.items() if at == min(tiers.values())]
    if not found:
        return key if (key := order_key(draft.sample)) in draft.free() else None
    found.sort(key=lambda name: (columns.plain(name).endswith("id"), name))  # numbers count up
    if len(found) > 1:
        found = list(draft.best_tier(dict.fromkeys(found, 0)))
    if all(draft.sample[name].determine(draft.sample[found[0]]) for name in found[1:]):
        return found[0]
    log.warning(  # the log can be read without
        "The basket could be the column %s, so neither is used; say which with --basket-col.",
        " or ".join(map(repr, found)),
    )
    return None


def title(draft: Assignment) -> str | None:
    """Not a plain "name", which is as likely the customer's, nor the title of a review."""
    if draft.options.items is not None or "item" not in draft.roles:
        return None
    item = draft.roles["item"]
    parent, cells = item[: item.rfind(".") + 1], draft.sample[item]
    for name in draft.candidates("title"):
        is_beside = name.startswith(parent) and "." not in name[len(parent) :]
        if is_beside and columns.plain(name) != "name":
            least = cells.n_distinct * draft.sample[name].filled_share / 2
            if len(cells.column) < MIN_ROWS or draft.sample[name].n_distinct >= least:
                return name
    return None


def left_over(draft: Assignment, role: str) -> str | None:
    """By position where there are no names, and else the one column that could be IDs."""
    sample, other = draft.sample, draft.roles.get("item" if role == "user" else "user")
    free = [name for name in draft.free() if name not in draft.roles.values()]
    if not draft.unnamed:
        free = [
            n
            for n in free
            if not (columns.is_usual(n) or columns.OTHER_NAMES.search(columns.plain(n)))
        ]
        free = [n for n in free if sample[n].could_be_ids]
        free = [n for n in free if other and not sample[other].determine(sample[n])]
        free = [n for n in free if re.search(f"{columns.ID}$", columns.plain(n))] or free
        return free[0] if len(free) == 1 and other and not sample[other].are_unique else None
    free = [name for name in free if name in draft.unnamed]
    if role == "user" and len(free) > 2 and sample[free[0]].are_row_numbers:
        is_item = sample[free[2]].could_be_ids and not feedback.is_scale(sample, free[2])
        return free[1] if is_item else free[0]  # else each user has one row
    if role == "user" and len(free) > 1 and not other and _are_swapped(draft, *free[:2]):
        readings = {f"it is column {name}": flag("user-col", name) for name in free[1::-1]}
        raise sample.question("The item seems to come before the user", readings)
    if role == "item" and other in draft.unnamed and "user" not in draft.given:
        free = [name for name in free if draft.unnamed.index(name) > draft.unnamed.index(other)]
    if role == "item" and free:  # as with an artist, and then a track
        free = [name for name in free if not sample[name].are_measures] or free
        cells = sample[free[0]]
        finer = [
            n for n in free[1:] if sample[n].determine(cells) and not cells.determine(sample[n])
        ]
        return draft.one_of("item", [free[0], *finer[:1]], lambda *_: False)
    return next(iter(free), None)


def _best_id(draft: Assignment, role: str, found: dict[str, float]) -> str | None:
    if len(found) > 1:
        found = draft.prefer(found, lambda cells: not cells.are_nested)
        found = draft.prefer(found, lambda cells: cells.n_distinct > 1 and not cells.are_dates)
        found = draft.prefer(found, lambda cells: not cells.are_row_numbers)
        found = draft.best_tier(found)
        found = draft.prefer(found, lambda cells: not cells.are_unique)
    return draft.one_of(role, list(found), lambda a, b: a.determine(b) and b.determine(a))


def _are_swapped(draft: Assignment, *names: str) -> bool:
    """Whether only the first column looks like items, or only the second like users."""
    first, second = (draft.sample[name] for name in names)
    if draft.earlier is not None or len(first.column) < MIN_ROWS:
        return False
    if draft.options.items is not None and draft.listed_share(second) < MIN_SHARED:
        return draft.listed_share(first) > MOSTLY
    are_products = first.mostly(ASIN) and first.share(r"\d+") < MOSTLY and not second.mostly(ASIN)
    return are_products or (second.mostly(EMAIL) and not first.mostly(EMAIL))
