"""Which columns put the events in order."""

import re
from contextlib import suppress
from functools import partial

import numpy as np

from recsmith.arrays import Doubles
from recsmith.data.timeline import DAY
from recsmith.errors import DataError
from recsmith.io import columns
from recsmith.io.roles.base import Assignment
from recsmith.io.sample import MIN_ROWS, MOSTLY, Cells
from recsmith.io.times import read_times

UNIX_TIME = r"\d{8,19}([.,]\d+)?|\d[.,]\d+[eE]\+\d+"
TIME_HINT = re.compile(
    r"(?i:date|time|stamp|when|day|created|datum|fecha|[\W_](at|on|ts|dt)$)|[a-z](At|On)$"
)


def time(draft: Assignment) -> str | None:
    found = draft.candidates("time")
    if len(found) > 1:
        dates = {n: at for n, at in found.items() if not draft.sample[n].are_clock_times}
        found = dates or found
    wanted = "order" not in draft.given if draft.earlier is None else "time" in draft.before
    if not found and wanted:
        found = dict.fromkeys(filter(partial(_holds_times, draft), draft.free()), 0)
        for owner in draft.owners():
            if len(found) > 1:  # rather than the day on which a user joined
                own = [n for n in found if not owner.determine(draft.sample[n])]
                found = dict.fromkeys(own, 0) or found
    if draft.unnamed:
        return next(iter(found), None)
    return draft.one_of("time", list(draft.best_tier(found)), partial(_are_close, draft))


def date_parts(draft: Assignment) -> dict[str, str]:
    """A year, a month and a day are the time, unless they go with the user or the item."""
    if draft.earlier is not None or draft.roles.keys() & {"time", "order"} or "time" in draft.given:
        return {}
    own = {columns.plain(name): name for name in draft.free()}
    for start in [word.removesuffix("year") for word in own if word.endswith("year")]:
        parts = [own.get(start + part, "") for part in ("year", "month", "day")]
        if all(parts) and not columns.OTHER_DATES.search(start):
            day = draft.sample[parts[2]]
            is_own = not any(each.determine(day, exactly=True) for each in draft.owners())
            if is_own and day.share(r"[0-3]?\d") > MOSTLY:
                return dict(zip(("time", "month", "day"), parts, strict=True))
    return {}


def clock(draft: Assignment) -> str | None:
    """The time of day, where the time column has only dates."""
    if "time" not in draft.roles:
        return None
    named = [name for name in draft.free() if re.search("time|zeit|hora", columns.plain(name))]
    found = [n for n in named or draft.unnamed if n in draft.free()]
    found = [name for name in found if draft.sample[name].are_clock_times]
    found = columns.usual(found, "time") or found
    if len(found) != 1 or (_seconds(draft, draft.sample[draft.roles["time"]]) % DAY > 0).any():
        return None
    return found[0]


def order(draft: Assignment) -> str | None:
    found = columns.usual(draft.free(), "order")
    return found[0] if len(found) == 1 else None


def _holds_times(draft: Assignment, name: str) -> bool:
    word, source = columns.plain(name), draft.sample.table
    is_hinted = bool(TIME_HINT.search(name))
    if columns.OTHER_DATES.search(word) or draft.roles.get("weight") == name:
        return False
    if name in draft.unnamed or re.search("(time|stamp|date|_at|_ts)$", name.lower()):
        cells = draft.sample[name]
        if name in draft.unnamed[:2] and not (cells.are_dates or _is_no_id(draft, name)):
            return False
        if cells.share(UNIX_TIME) > MOSTLY and _are_recent(draft, cells):
            return cells.filled_share > 0.5
    if source.typed and not (name in source.dated or name in draft.unnamed or is_hinted):
        return False  # a column of a typed source is not loaded just to be looked at
    return draft.sample[name].are_dates and draft.sample[name].filled_share >= 0.5


def _is_no_id(draft: Assignment, name: str) -> bool:
    """Whether one of the first two columns hardly repeats, while two others could be IDs."""
    cells, others = draft.sample[name], (draft.sample[n] for n in draft.unnamed if n != name)
    n_ids = sum(each.could_be_ids and each.share(UNIX_TIME) < MOSTLY for each in others)
    return n_ids > 1 and cells.n_distinct > 0.9 * len(cells.column)


def _seconds(draft: Assignment, cells: Cells) -> Doubles:
    with suppress(DataError):
        return read_times(cells.column, "time", draft.options.day_first)
    return np.full(len(cells.column), np.nan)


def _are_recent(draft: Assignment, cells: Cells) -> bool:
    """Long IDs are no times: as such, they would lie outside 1990 to 2040."""
    years = 1970 + _seconds(draft, cells)[cells.is_filled] / (365.25 * DAY)
    return bool(((years > 1990) & (years < 2040)).mean() > MOSTLY)


def _are_close(draft: Assignment, first: Cells, second: Cells) -> bool:
    apart = np.abs(_seconds(draft, first) - _seconds(draft, second))
    apart = apart[first.is_filled & second.is_filled]
    return len(apart) >= MIN_ROWS and (apart <= DAY).mean() > MOSTLY
