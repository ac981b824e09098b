"""Choosing the form of a split: from the shape of a log, or from that of a given test set."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from recsmith.arrays import Array, bounds
from recsmith.data.baskets import (
    Baskets,
    has_returning_users,
    is_of_sessions,
    is_timed,
    natural_ranks,
    returning_share,
)
from recsmith.data.interactions import Interactions
from recsmith.data.split.base import Split
from recsmith.data.split.ordered import by_time, last_basket, leave_last, next_event, start_of_last
from recsmith.data.split.random import cold_items, holdout
from recsmith.data.timeline import DAY

# A visit is short in time and in events: someone who rates a hundred films at a sitting is none.
MAX_VISIT_SECONDS, MAX_VISIT_EVENTS, MIN_SHORT_SHARE = DAY, 20, 0.75
NEARLY_ALL = 0.9
# Validation takes the share of a given test set, within these bounds.
VALIDATION_SHARES = 0.05, 0.3


def auto(data: Interactions, test_share: float | None = None, *, seed: int = 0) -> Split:
    share = () if test_share is None else (test_share,)
    if not _is_ordered(data):
        split, why = holdout(data, *share, seed=seed), "The log has no times, steps or baskets."
    elif not has_returning_users(data):
        split = holdout(data, *share, seed=seed)
        why = "Few users have a second basket or time, so little that came later can be asked for."
    elif is_of_sessions(data):
        split, why = next_event(data, *share), "The users are sessions, which do not come back."
    elif is_timed(data) and _is_of_short_visits(data):
        split = next_event(data, *share)
        why = "Most users make one short visit, and most of the latest are new."
    elif is_timed(data):
        split, why = by_time(data, *share), "The log has times, and its users come back."
    elif share:
        split = holdout(data, *share, seed=seed)
        why = "A share was asked for, and the log has no times to cut at."
    elif Baskets(data).are_single_events:
        split, why = leave_last(data), "Each user's events are in order, but have no times."
    else:
        split, why = last_basket(data), "Each user's baskets are in order, but have no times."
    return replace(split, reason=why)


def given(
    train: Interactions,
    test: Interactions,
    *,
    candidates: Interactions | None = None,
    seed: int = 0,
) -> Split:
    recipe = {"split": "given", "seed": seed}
    form = partial(Split, train, test, "the given test set", candidates=candidates, recipe=recipe)
    share = round(float(np.clip(len(test) / (len(train) + len(test)), *VALIDATION_SHARES)), 2)
    place = train.widened(items=True, users=False).items.locate(test.items)[test.events.item]
    if (place >= len(train.items)).mean() > 0.5:
        why = "Most test events are of listed items that training lacks."
        return form(partial(cold_items, seed=seed), of_new_items=True, reason=why)
    unseen = (train.users.locate(test.users) < 0).mean()
    if unseen >= NEARLY_ALL and _is_ordered(test) and has_returning_users(test):
        why = "Nearly all test users are new, so each prefix of their events is a case."
        again = partial(next_event, test_share=share)
        return form(again, in_order=True, by_prefix=True, reason=why)
    if later := _form_of_later(train, test, share):
        return form(later[0], in_order=True, reason=later[1])
    why = "The test events are not known to follow those of training."
    return form(partial(holdout, seed=seed), reason=why)


def _is_ordered(data: Interactions) -> bool:
    """The rows of a session are in order, if nothing else says what that is."""
    return data.has_order or is_of_sessions(data)


def _is_of_short_visits(data: Interactions) -> bool:
    """A shop's one-time buyers are as brief as visitors, but have one basket and no next event."""
    user, time = data.events.user, data.events.time
    assert time is not None
    first, last = bounds(user, time, len(data.users))
    sizes = np.bincount(user, minlength=len(first))
    is_short = (last - first <= MAX_VISIT_SECONDS) & (sizes <= MAX_VISIT_EVENTS)
    if is_short[sizes > 1].mean() < MIN_SHORT_SHARE:
        return False
    cut = start_of_last(time, 0.1)
    return bool((first[last >= cut] >= cut).mean() > 0.5) and returning_share(data) > 0.5


def _form_of_later(
    train: Interactions, test: Interactions, share: float
) -> tuple[Callable[[Interactions], Split], str] | None:
    """How to validate and why, if the test events follow those of training."""
    if not (train.has_order and has_returning_users(train)):
        return None
    past_cut = 0.0
    if train.timeline is not None and is_timed(train):
        time = test.events.time
        past_cut = 1.0 if time is None else float((time >= train.timeline.now()).mean())
    if past_cut < NEARLY_ALL and _follows_each_user(train, test):
        counts = Baskets(test).per_user
        typical = int(np.median(counts[counts > 0])) if test.has_order else 1
        return partial(last_basket, count=typical), "Each user's test events follow their own."
    if past_cut >= 0.5:
        again = partial(by_time, test_share=share, show_newcomers=False)
        return again, "The test events follow a cut in time."
    return None


def _follows_each_user(train: Interactions, test: Interactions) -> bool:
    """Where the two cannot be compared, an ordered log's test set is taken to follow it."""
    if (moments := _moments(train, test)) is None:
        return True
    user = train.users.locate(test.users)[test.events.user]
    last = bounds(train.events.user, moments[0], len(train.users))[1]
    lead = (moments[1] - last[user])[user >= 0]
    return len(lead) > 0 and bool((lead >= 0).mean() >= NEARLY_ALL and (lead > 0).mean() > 0.5)


def _moments(train: Interactions, test: Interactions) -> tuple[Array, Array] | None:
    """When the events of each came, on one scale."""
    before, after = train.events, test.events
    if before.time is not None and after.time is not None and is_timed(train):
        return before.time, after.time
    if before.step is not None and after.step is not None and train.has_steps and test.has_steps:
        # Every test user starts from the least step, and does not get far.
        start, first = before.step.min(), test.step_bounds(test.users)[0]
        is_short = after.step.mean() - start < (before.step.mean() - start) / 2
        starts_anew = is_short and (first == start).all()
        return None if starts_anew else (before.step, after.step)
    if train.basket_ids is not None and test.basket_ids is not None:
        ids = pa.concat_arrays([train.basket_ids, test.basket_ids])
        ours, theirs = np.split(natural_ranks(ids), [len(train.basket_ids)])
        return ours[before.basket], theirs[after.basket]
    return None
