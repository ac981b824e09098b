"""Adding new rows to a log, so that rows given twice count once."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsmith.arrays import Array, Indices
from recsmith.data.history import Events, concatenate
from recsmith.data.ids import Ids
from recsmith.data.interactions import Interactions
from recsmith.errors import DataError, SettingError
from recsmith.io.catalogue import merged, read_more
from recsmith.io.columns import IGNORE
from recsmith.io.feedback import DISLIKED, SEEN, overruled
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
        fresh, _ = read_rows(source, options_like(data, given), data.report, threads)
    log = _with_room_for(_with_opinions(data) if len(fresh.dislikes) else data, fresh)
    new = _new_rows(fresh, log if log.pruned is None else log.joined(log.pruned))
    if len(new.events) or len(new.dislikes):
        data = _without_overruled(_with_pruned(log, new).joined(new))
        # What the first file left open, these rows may have settled for the next ones.
        first, later = data.report.formats, fresh.report.formats
        formats = {key: later.get(key, {}) | first.get(key, {}) for key in first | later}
        data = replace(data, report=replace(data.report, formats=formats))
    return _with_tables(data, fresh, given)


def options_like(data: Interactions, given: dict[str, Any]) -> ReadOptions:
    """Those with which more rows of a log are read."""
    options = {n: v for n, v in data.report.options.items() if n not in NOT_KEPT} | given
    for name in {"basket_col", "order_col"} - given.keys():
        if options.get(name) != IGNORE:  # the report still names it, for the rows that have it
            options.pop(name, None)
    if data.events.time is None:
        options["time_col"] = IGNORE
    return ReadOptions(**options)


def _new_rows(fresh: Interactions, log: Interactions) -> Interactions:
    """The rows that `log` lacks, with its columns, and numbered to follow their users' old ones."""
    new = _unseen(fresh, log)
    by_steps = log.has_steps and new.has_steps and None in (log.timeline, new.timeline)
    if by_steps:
        new = _without_repeated_ends(new, log)
    users = log.users.locate(new.users)
    events, dislikes = (_with_columns_of(log, each, users) for each in (new.events, new.dislikes))
    new = _with_steps(
        _with_baskets(replace(new, events=events, dislikes=dislikes), log), log, fresh
    )
    if by_steps or not (log.has_steps and fresh.has_steps):  # beside times, steps only break ties
        new = new.with_steps_after(log)
    return new.with_baskets_after(log).compacted()


def _without_overruled(data: Interactions) -> Interactions:
    """A pair's latest rating counts. No item loses all its events, as the model knows it."""
    if len(data.dislikes) == 0 or data.events.rating is None:
        return data
    items = data.items.extended(data.disliked_items)
    both = concatenate([data.events, data.dislikes_among(items)])
    low, every = np.arange(len(both)) >= len(data), np.ones(len(both), bool)
    rated = np.asarray(both.rating != SEEN) if _is_rated_by_types(data) else every
    stale = overruled(both, low, rated, every)
    is_left = np.bincount(both.item[~stale & ~low], minlength=len(items)) > 0
    events, dislikes = np.split(~stale | (~low & ~is_left[both.item]), [len(data)])
    return replace(data, events=data.events.select(events), dislikes=data.dislikes.select(dislikes))


def _is_rated_by_types(data: Interactions) -> bool:
    return "event" in data.report.columns and "rating" not in data.report.columns


def _with_opinions(data: Interactions) -> Interactions:
    """With the ratings that types of event get from the log's first dislike on."""
    if data.events.rating is not None or not _is_rated_by_types(data):
        return data
    pruned = (
        None if data.pruned is None else _with_opinions(replace(data.pruned, report=data.report))
    )
    rated = replace(data, pruned=pruned, report=replace(data.report, min_rating=SEEN))
    ratings = np.repeat(np.array([SEEN, DISLIKED], np.float32), [len(data), len(data.dislikes)])
    return _with_column(rated, "rating", ratings)


def _with_baskets(new: Interactions, log: Interactions) -> Interactions:
    """Where the log has baskets and the rows name none, each row is one of its own."""
    if log.events.basket is None:
        return _with_column(replace(new, basket_ids=None), "basket", None)
    if new.events.basket is not None:
        return new
    rows = np.arange(len(new.events) + len(new.dislikes), dtype=np.int32)
    unnamed = pa.repeat(pa.scalar("", pa.large_string()), len(rows))
    return _with_column(replace(new, basket_ids=unnamed), "basket", rows)


def _with_steps(new: Interactions, log: Interactions, fresh: Interactions) -> Interactions:
    """Rows that nothing else orders are numbered as they stand. The others share one step."""
    if log.events.step is None:
        if new.events.step is not None:
            new = replace(new, events=new.events.take(np.argsort(new.events.step, kind="stable")))
        return _with_column(new, "step", None)
    if new.events.step is not None:
        return new
    rows = np.arange(len(new.events) + len(new.dislikes), dtype=np.float64)
    return _with_column(new, "step", np.zeros_like(rows) if _shares_order(fresh, log) else rows)


def _with_room_for(data: Interactions, fresh: Interactions) -> Interactions:
    """With steps, if the order of the new rows would otherwise be lost among the old ones."""
    events = data.events
    if events.step is not None or events.basket is not None or _shares_order(fresh, data):
        return data
    if events.time is None and len(fresh.dislikes) == 0:  # dislikes are kept apart from the rest
        return data
    rows = np.arange(len(events) + len(data.dislikes), dtype=np.float64)
    pruned = None if data.pruned is None else _with_room_for(data.pruned, fresh)
    steps = rows if events.time is None else np.zeros_like(rows)
    return _with_column(replace(data, pruned=pruned), "step", steps)


def _shares_order(fresh: Interactions, log: Interactions) -> bool:
    """Whether both have times, or both have baskets."""
    columns = ((vars(each.events)[name] for each in (fresh, log)) for name in ("time", "basket"))
    return any(ours is not None and theirs is not None for ours, theirs in columns)


def _with_column(data: Interactions, name: str, values: Array | None) -> Interactions:
    """`values` are those of the events, and then those of the dislikes."""
    parts: Any = (None, None) if values is None else np.split(values, [len(data)])
    events, dislikes = (
        replace(each, **{name: part})
        for each, part in zip((data.events, data.dislikes), parts, strict=True)
    )
    return replace(data, events=events, dislikes=dislikes)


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
    filled: dict[str, Any] = {}
    for name in ("time", "rating"):
        known, own = getattr(log, name), getattr(fresh, name)
        if known is not None and own is None:
            is_by_types = name == "rating" and _is_rated_by_types(data)
            own = np.full(len(fresh), SEEN if is_by_types else known.max(), known.dtype)
            if name == "time" and data.timeline is not None:
                latest = np.full(len(data.users) + 1, data.timeline.now())  # the last: a new user's
                np.maximum.at(latest, log.user, known)
                own = latest[users[fresh.user]]
        filled[name] = None if known is None else own
    return replace(fresh, **filled)


def _unseen(fresh: Interactions, log: Interactions) -> Interactions:
    """By the columns that both have. A row that is there n times is new from its n + 1st on."""
    names = ["time", "weight"] if _is_rated_by_types(log) else ["time", "weight", "rating"]
    shared = [
        n for n in names if not (vars(fresh.events)[n] is None or vars(log.events)[n] is None)
    ]
    if fresh.has_steps and log.has_steps and "time" not in shared:
        shared.append("step")
    has_baskets = fresh.basket_ids is not None and log.basket_ids is not None

    def numbered(data: Interactions, events: Events, items: Ids) -> pd.MultiIndex:
        frame = pd.DataFrame({name: vars(events)[name] for name in shared}).assign(
            user=data.users.hashes[events.user], item=items.hashes[events.item]
        )
        if has_baskets and data.basket_ids is not None:
            frame["basket"] = data.basket_ids.take(events.basket).to_pandas()
        copy = frame.groupby(list(frame.columns)).cumcount()
        return pd.MultiIndex.from_frame(frame.assign(copy=copy))

    old = log.of_users(fresh.users)
    events, dislikes = (
        ~numbered(fresh, getattr(fresh, side), getattr(fresh, ids)).isin(
            numbered(old, getattr(old, side), getattr(old, ids))
        )
        for side, ids in (("events", "items"), ("dislikes", "disliked_items"))
    )
    return fresh.select(events, dislikes)


def _without_repeated_ends(new: Interactions, log: Interactions) -> Interactions:
    """Less the users whose rows end their history already, at steps that an update moved up."""
    (first, last), end = new.step_bounds(new.users), log.step_bounds(new.users)[1]
    was_moved = first <= end
    shift = np.where(was_moved, end - last, 0)
    left = _unseen(new.with_steps_moved(shift), log)
    is_new = ~was_moved | (left.users.locate(new.users) >= 0)
    return new.select(is_new[new.events.user], is_new[new.dislikes.user])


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
