"""Which columns say how a row counts: its quantity, type, status and rating."""

import re
from collections.abc import Sequence

from recsmith.io import columns, feedback
from recsmith.io.conditions import parse_conditions
from recsmith.io.roles.base import Assignment
from recsmith.io.sample import MIN_ROWS, flag

REFUNDED_AMOUNT = re.compile(r"(?i)amount.?refunded|refund(ed)?.?amount")


def quantity(draft: Assignment) -> str | None:
    found = columns.usual(draft.free(), "quantity")
    found = found or [draft.sample.table.guesses.get("quantity", "")]
    return draft.one_of("quantity", found, lambda a, b: a.texts.equals(b.texts))


def event(draft: Assignment) -> str | None:
    """Without weights, event types matter only if some are dislikes or undo an event."""
    found = draft.candidates("event")
    if draft.options.event_weights and not draft.unnamed:
        return draft.one_of("event", columns.usual(list(found), "event"), lambda *_: False)
    if len(draft.unnamed) > 2:
        found |= {name: 1 for name in draft.unnamed[1:] if name in draft.free()}
    shares = {name: feedback.known_share(draft.sample[name]) for name in found}
    known = [name for name, at in found.items() if shares[name] > (0.5 if at >= 1 else 0)]
    return max(known, key=lambda name: shares[name], default=None)


def statuses(draft: Assignment) -> list[str]:
    """A state or an amount is one only if it shows refunds. A condition keeps its column."""
    named, found = draft.candidates("status"), []
    has_signs = bool(draft.roles.keys() & {"quantity", "weight"})
    for name in _unconditioned(draft):
        is_amount = bool(columns.AMOUNT.fullmatch(columns.plain(name))) and not has_signs
        if not (name in named or is_amount or columns.plain(name) == "state"):
            continue
        undone = feedback.are_undone(draft.sample[name].column, name)
        is_most = undone.sum() > len(undone) / 2 and name not in draft.before.values()
        if is_most and not is_amount:
            _ask_about_status(
                draft, name, f"By {name!r}, {undone.mean():.0%} of the rows were undone"
            )
        if name in named or (undone.any() and not (is_most and is_amount)):
            found.append(name)  # spending is often written below 0 throughout
    for name in filter(REFUNDED_AMOUNT.search, _unconditioned(draft)):
        is_told = any(draft.sample[each].share("(?i).*refund.*") for each in found)
        if not is_told and feedback.are_undone(draft.sample[name].column, name).any():
            _ask_about_status(draft, name, f"By {name!r}, some rows were refunded, perhaps in part")
    return sorted(found)


def rating(draft: Assignment) -> str | None:
    sample, is_asked = draft.sample, draft.options.min_rating is not None
    if sample.table.guesses.get("quantity"):  # a sparse matrix has ratings on request
        return sample.table.guesses["rating"] if is_asked else None
    others = [name for name in draft.free() if name not in draft.roles.values()]
    # A few later rows cannot overturn what the first file showed.
    found = {
        name: at
        for name, at in draft.candidates("rating").items()
        if at < 1 or (name in others and not draft.before and feedback.is_scale(sample, name))
    }
    if "quantity" in draft.roles:  # on an invoice, the rate is the price
        found = {name: at for name, at in found.items() if columns.plain(name) != "rate"}
    found = found or {n: 0 for n in draft.unnamed if n in others and feedback.is_scale(sample, n)}
    if not (found or draft.before or draft.unnamed or "event" in draft.roles):
        _refuse_unknown_scale(draft, [name for name in _unconditioned(draft) if name in others])
    best = [name for name, at in found.items() if at == min(found.values())]
    name = draft.one_of("rating", best, lambda a, b: a.texts.equals(b.texts))
    if name is None or is_asked:
        return name
    return name if feedback.are_ratings(sample, name, draft.owners()) else None


def _ask_about_status(draft: Assignment, name: str, doubt: str) -> None:
    """Unless a first file has settled it, or the rows are too few to tell."""
    if draft.earlier is None and len(draft.sample[name].column) >= MIN_ROWS:
        readings = {
            "those rows are to be dropped": flag("status-col", name),
            "every row counts": "--status-col none",
        }
        raise draft.sample.question(doubt, readings, [name])


def _refuse_unknown_scale(draft: Assignment, others: Sequence[str]) -> None:
    """A column may tell likes from dislikes by its name, or under any if it is the only other."""
    for name in others:
        word = columns.plain(name)
        if columns.OTHER_NAMES.search(word) or not (
            len(others) == 1 or feedback.OPINION.search(word)
        ):
            continue
        cells = draft.sample[name]
        are_opinions = feedback.look_like_opinions(cells, name)
        if are_opinions and not any(each.determine(cells) for each in draft.owners()):
            doubt = f"{name!r} may tell likes from dislikes"
            raise feedback.rating_question(draft.sample, name, doubt)


def _unconditioned(draft: Assignment) -> list[str]:
    conditions = parse_conditions(draft.options.where)
    used = {columns.find(draft.sample.names, each.column) for each in conditions}
    return [name for name in draft.free() if name not in used]
