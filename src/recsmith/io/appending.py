"""Adding new rows to a log, so that rows given twice count once."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recsmith.arrays import Indices
from recsmith.data.history import Events
from recsmith.data.interactions import Interactions
from recsmith.errors import DataError, SettingError
from recsmith.io.catalogue import merged, read_more
from recsmith.io.columns import IGNORE
from recsmith.io.options import ReadOptions
from recsmith.io.read import read_rows
from recsmith.runtime.options import require_known

# These are of the first file as a whole, and do not say how to read more rows.
NOT_KEPT = {"min_per_user", "min_per_item", "header"}
# These shape the features, which only a fit chooses.
FIT_ONLY = {"kinds", "text_model", "image_model"}


def appended(
    data: Interactions, source: Any, given: dict[str, Any], threads: int | None = None
) -> Interactions:
    """`data` itself if there is nothing new. `given` overrides how `data` was read."""
    require_known(given, ReadOptions)
    _refuse_unused(data, source, ReadOptions(**given))
    fresh = source
    if not isinstance(source, Interactions):
        fresh = read_rows(source, options_like(data, given), data.report, threads)
    new = _new_rows(fresh, data if data.pruned is None else data.joined(data.pruned))
    if len(new.events) or len(new.dislikes):
        data = _with_pruned(data, new).joined(new)
        # What the first file left open, these rows may have settled for the next ones.
        first, later = data.report.formats, fresh.report.formats
        formats = {key: later.get(key, {}) | first.get(key, {}) for key in first | later}
        data = replace(data, report=replace(data.report, formats=formats))
    return _with_tables(data, fresh, given)


def options_like(data: Interactions, given: dict[str, Any]) -> ReadOptions:
    """Those with which more rows of a log are read."""
    options = {n: v for n, v in data.report.options.items() if n not in NOT_KEPT} | given
    if "basket_col" not in given:  # the report still names it, for the rows that have it
        options.pop("basket_col", None)
    if data.events.time is None:
        options["time_col"] = IGNORE
    return ReadOptions(**options)


def _new_rows(fresh: Interactions, log: Interactions) -> Interactions:
    users, low = log.users.locate(fresh.users), log.disliked_items.locate(fresh.disliked_items)
    kept = _unseen(fresh.events, users, log.items.locate(fresh.items), log.events)
    dislikes = _unseen(fresh.dislikes, users, low, log.dislikes)
    kept, dislikes = (_with_columns_of(log, each, users) for each in (kept, dislikes))
    kept, dislikes = _with_baskets(log, kept, dislikes)
    return replace(fresh, events=kept, dislikes=dislikes).with_baskets_after(log).compacted()


def _with_baskets(log: Interactions, *parts: Events) -> list[Events]:
    """Where the log has baskets and the rows name none, each row is one of its own."""
    if log.events.basket is None:
        return [replace(part, basket=None) for part in parts]
    starts = np.cumsum([0, *map(len, parts)])
    codes = [
        np.arange(start, start + len(part)) if part.basket is None else part.basket
        for part, start in zip(parts, starts, strict=False)
    ]
    return [
        replace(part, basket=own.astype(np.int32)) for part, own in zip(parts, codes, strict=True)
    ]


def _with_pruned(data: Interactions, new: Interactions) -> Interactions:
    """A pruned event comes back once the log has both its user and its item."""
    if (pruned := data.pruned) is None:
        return data
    has_user = data.users.extended(new.users).locate(pruned.users) >= 0
    items = data.items.extended(new.items)
    kept, dislikes = (
        has_user[events.user] & (items.locate(ids) >= 0)[events.item]
        for events, ids in ((pruned.events, pruned.items), (pruned.dislikes, pruned.disliked_items))
    )
    back, rest = pruned.select(kept, dislikes), pruned.select(~kept, ~dislikes)
    return replace(data.joined(back), pruned=rest)


def _refuse_unused(data: Interactions, source: Any, options: ReadOptions) -> None:
    for name, value in options.given().items():
        flag, is_new = "--" + name.replace("_", "-"), value != data.report.options.get(name)
        if name in FIT_ONLY and is_new:
            raise SettingError(f"An update cannot change {flag}; fit the model again with it.")
        if isinstance(source, Interactions) and name not in ("items", "users", *FIT_ONLY):
            raise SettingError(f"These rows have been read already; give {name} to read.")
        role = name.removesuffix("_col")
        if role in ("time", "basket") and value != IGNORE and getattr(data.events, role) is None:
            raise SettingError(f"The model has no {role}s to add to; fit it again with {flag}.")


def _with_columns_of(data: Interactions, fresh: Events, users: Indices) -> Events:
    """Rows with no time are their users' latest, and those with no rating are rated highest."""
    log = data.events
    if (log.weight is None) != (fresh.weight is None):
        raise DataError(
            f"The model was fitted {'without' if log.weight is None else 'with'} weights; "
            "give the new rows in the same way."
        )
    filled: dict[str, Any] = {"step": None}  # the steps of two files cannot be compared
    for name in ("time", "rating"):
        known, own = getattr(log, name), getattr(fresh, name)
        if known is not None and own is None:
            own = np.full(len(fresh), known.max())
            if name == "time" and data.timeline is not None:
                latest = np.full(len(data.users) + 1, data.timeline.now())  # the last: a new user's
                np.maximum.at(latest, log.user, known)
                own = latest[users[fresh.user]]
        filled[name] = None if known is None else own
    return replace(fresh, **filled)


def _unseen(fresh: Events, users: Indices, items: Indices, log: Events) -> Events:
    """By the columns that both have. A row that is there n times is new from its n + 1st on."""
    names = ("user", "item", "time", "weight", "rating")
    shared = [n for n in names if not (vars(fresh)[n] is None or vars(log)[n] is None)]

    def numbered(events: Events) -> pd.MultiIndex:
        frame = pd.DataFrame({name: vars(events)[name] for name in shared})
        return pd.MultiIndex.from_frame(frame.assign(copy=frame.groupby(shared).cumcount()))

    theirs = numbered(replace(fresh, user=users[fresh.user], item=items[fresh.item]))
    return fresh.select(~theirs.isin(numbered(log.select(np.isin(log.user, users)))))


def _with_tables(data: Interactions, fresh: Interactions, given: dict[str, Any]) -> Interactions:
    for role, name in (("item", "catalogue"), ("user", "people")):
        earlier, added = getattr(data, name), getattr(fresh, name)
        if (source := given.get(f"{role}s")) is not None:
            added = read_more(source, role, data.report.columns.get(role, role), earlier)
        elif earlier and added and not added.kinds:  # a log's own titles replace none that is known
            added = added.among(added.ids.subset(np.flatnonzero(earlier.ids.locate(added.ids) < 0)))
        if added is not None and len(added.ids):
            table: Any = merged(earlier, added) if earlier else added
            if not (earlier and table.attributes.equals(earlier.attributes)):
                data = replace(data, **{name: table})
    return data
