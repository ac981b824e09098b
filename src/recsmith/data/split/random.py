"""Splits that draw at random: of each user's items or baskets, of the users, or of the items."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from recsmith.arrays import Indices, Longs, Mask
from recsmith.data.baskets import Baskets, has_returning_users
from recsmith.data.catalogue import has_features
from recsmith.data.interactions import Interactions
from recsmith.data.item_lists import as_list
from recsmith.data.split.base import Split, require_share
from recsmith.errors import DataError
from recsmith.runtime.options import require_count

# Repeated holdouts test at most this share of a log together, which leaves the rest for tuning.
MAX_TESTED_SHARE = 0.5


class Draw(NamedTuple):
    """Marks of the events and of the dislikes: those `held` out, and those of them `tested`."""

    held: tuple[Mask, Mask]
    tested: tuple[Mask, Mask]
    unit: str


def holdout(data: Interactions, test_share: float = 0.2, *, seed: int = 0) -> Split:
    return _holdout(data, _draw(data, test_share, seed), test_share, seed)


def holdouts(data: Interactions, test_share: float, count: int, seed: int) -> list[Split]:
    """No two hold out the same event, and their validation is of what none of them holds out."""
    share = min(test_share, MAX_TESTED_SHARE / count)
    draws, splits = list[Draw](), list[Split]()
    for fold in range(count):
        draws.append(_draw(data, share, seed, fold))
        if not draws[-1].tested[0].any():
            raise DataError(f"Users have too few items for {count} folds; ask for fewer.")
        splits.insert(0, _holdout(data, draws[-1], share, seed))
    events, dislikes = (np.any([draw.held[side] for draw in draws], axis=0) for side in range(2))
    validation = holdout(data.select(~events, ~dislikes), seed=seed + 1)
    return [replace(each, shared_validation=validation) for each in splits]


def _holdout(data: Interactions, draw: Draw, test_share: float, seed: int) -> Split:
    held, tested, unit = draw
    protocol = f"{test_share:.0%} of each user's {unit} at random"
    again = partial(holdout, test_share=test_share, seed=seed + 1)
    recipe = {"split": "holdout", "test_share": test_share, "seed": seed}
    parts = data.select(~held[0], ~held[1]), data.select(*tested)
    return Split(*parts, protocol, again, data, recipe=recipe)


def by_user(
    data: Interactions, test_share: float = 0.1, *, hidden_share: float = 0.2, seed: int = 0
) -> Split:
    require_share("test_share", test_share)
    hidden, tested, unit = _draw(data, hidden_share, seed)
    eligible = np.flatnonzero(np.bincount(data.events.user[tested[0]]))
    eligible = np.random.default_rng(seed).permutation(eligible)
    held = np.zeros(len(data.users), bool)
    held[eligible[: max(1, round(test_share * len(eligible)))]] = True
    events, dislikes = held[data.events.user], held[data.dislikes.user]
    share = f"{hidden_share:.0%} of the {unit} of {test_share:.0%} of users"
    return Split(
        data.select(~events, ~dislikes),
        data.select(events & tested[0], dislikes & tested[1]),
        f"{share}, who are unseen in training",
        partial(by_user, test_share=test_share, hidden_share=hidden_share, seed=seed + 1),
        data,
        data.select(events & ~hidden[0], dislikes & ~hidden[1]),
        recipe={
            "split": "by_user",
            "test_share": test_share,
            "hidden_share": hidden_share,
            "seed": seed,
        },
    )


def cold_items(
    data: Interactions, test_share: float = 0.2, *, items: Any = None, seed: int = 0
) -> Split:
    require_share("test_share", test_share)
    require_count("seed", seed, least=0)
    if not has_features(data.catalogue):
        raise DataError("Nothing could be known of a cold item; give their features with --items.")
    if items is None:
        count = max(1, round(test_share * len(data.items)))
        cold = data.items.subset(
            np.sort(np.random.default_rng(seed).permutation(len(data.items))[:count])
        )
    else:
        listed = data.widened(items=True, users=False).items
        found = listed.find(as_list(items))
        cold = listed.subset(np.unique(found[found >= 0]))
    held = (cold.locate(data.items) >= 0)[data.events.item]
    low = (cold.locate(data.disliked_items) >= 0)[data.dislikes.item]
    named = None if items is None else cold.to_list()
    return Split(
        data.select(~held, ~low),
        data.select(held, low),
        f"{len(cold):,} items that are unseen in training, ranked among themselves",
        partial(cold_items, test_share=test_share, seed=seed + 1),
        data,
        only=cold,
        of_new_items=True,
        recipe={"split": "cold_items", "test_share": test_share, "items": named, "seed": seed},
    )


def _draw(data: Interactions, share: float, seed: int, fold: int = 0) -> Draw:
    """A share of each user's baskets, or of their items where baskets tell nothing."""
    require_share("test_share", share)
    require_count("seed", seed, least=0)
    if data.has_order and has_returning_users(data):
        baskets = Baskets(data)
        if not baskets.are_single_events:
            return _draw_baskets(data, baskets, share, seed, fold)
    pairs = data.pairs
    drawn = _share_of_each(pairs.row_numbers(), pairs.lengths, share, seed, fold)
    events = drawn[pairs.find(data.events.user, data.events.item)]
    held = events, _random_dislikes(data, events, share, seed, fold)
    return Draw(held, held, "items")


def _draw_baskets(data: Interactions, baskets: Baskets, share: float, seed: int, fold: int) -> Draw:
    """An event of a drawn basket is on neither side if training has its pair."""
    drawn = _by_chance(len(baskets), share, seed, fold)  # for dislikes alone
    user = baskets.user[baskets.has_event]
    drawn[baskets.has_event] = _share_of_each(user, baskets.per_user, share, seed, fold)
    held, rated = baskets.spread(drawn), data.rated
    is_held = np.concatenate(held)
    kept = rated.events.select(~is_held).pairs(rated.shape)
    events, dislikes = np.split(kept.find(rated.events.user, rated.events.item) < 0, [len(data)])
    return Draw(held, (events, dislikes), "baskets")


def _share_of_each(user: Indices, counts: Longs, share: float, seed: int, fold: int) -> Mask:
    """Marks a share of things that are sorted by user: at least one of a user's, but not all.

    Each fold takes the next such share, while the user has any to spare.
    """
    order = np.argsort(user + np.random.default_rng(seed).random(len(user)) / 2)
    wanted = np.minimum(np.maximum(1, (counts * share + 1e-9).astype(int)), counts - 1)
    drawn = np.empty(len(user), bool)
    place = np.arange(len(user)) - (np.cumsum(counts) - counts)[user]
    spare = np.maximum(wanted, (counts * MAX_TESTED_SHARE).astype(int))
    stop = np.minimum((fold + 1) * wanted, spare)
    drawn[order] = (fold * wanted[user] <= place) & (place < stop[user])
    return drawn


def _by_chance(count: int, share: float, seed: int, fold: int) -> Mask:
    return np.asarray(np.random.default_rng([seed, 1]).random(count) // share == fold)


def _random_dislikes(data: Interactions, held: Mask, share: float, seed: int, fold: int) -> Mask:
    """Marks a share of the disliked pairs. One that was also liked goes the way of the like."""
    user, item = data.dislikes.user, data.dislikes.item
    pairs = data.dislikes.pairs((len(data.users), len(data.disliked_items)))
    drawn = _by_chance(len(pairs.indices), share, seed, fold)[pairs.find(user, item)]
    if len(user) == 0:
        return drawn
    item = data.items.locate(data.disliked_items)[item]
    with_like = data.events.select(held).pairs(data.shape).find(user, item) >= 0
    return np.where(data.pairs.find(user, item) >= 0, with_like, drawn)
