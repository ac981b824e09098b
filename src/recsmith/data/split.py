"""Ways to hold out part of a log. Each applies again to its training part, for validation.

`recsmith.split` documents them, and reads their sources.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from recsmith.arrays import Doubles, Mask
from recsmith.data.catalogue import has_features
from recsmith.data.history import History
from recsmith.data.ids import Ids
from recsmith.data.interactions import Interactions
from recsmith.data.item_lists import as_list
from recsmith.data.timeline import MAX_STRAY_SHARE, format_time
from recsmith.errors import DataError, SettingError
from recsmith.runtime.options import require_count


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """A model is fitted on `train` and measured on `test`. `rs.split` has the ways to make one.

    Attributes:
        train: The `Interactions` to fit on.
        test: The held-out ones.
        protocol: What was held out, in words.
        revealed: The histories of test users whom the model is not fitted on.
        candidates: The only items that each user's test items are ranked among.

    Example:
        >>> rs.evaluate("ease", rs.split.by_time(data))
    """

    train: Interactions
    test: Interactions
    protocol: str
    split_again: Callable[[Interactions], "Split"]
    whole: Interactions | None = None
    revealed: Interactions | None = None
    _: KW_ONLY
    candidates: Interactions | None = None
    only: Ids | None = None  # the items that are ranked, if not all are
    in_order: bool = False  # whether a user's test events come after their history
    of_new_items: bool = False  # whether the test is mostly of items that `train` has no event of
    recipe: dict[str, Any] = field(default_factory=dict)  # the arguments that make it again

    def __post_init__(self) -> None:
        if len(self.train) == 0 or len(self.test) == 0:
            raise DataError(
                f"Too little data to hold out {self.protocol}: nothing is left to "
                f"{'test' if len(self.train) else 'train'} on; choose another split or add data."
            )

    def __repr__(self) -> str:
        sizes = f"{len(self.train):,} train and {len(self.test):,} test events"
        return f"<Split: {self.protocol}; {sizes}>"

    @cached_property
    def validation(self) -> "Split":
        """A split of `train` alone, on which every choice is made."""
        return self.split_again(self.train)

    def histories(self, users: Ids, items: Ids | None = None) -> History:
        """What a model is told of each of `users`, over the items of `train` or those given."""
        known = self.revealed or self.train
        return known.histories(users, self.train.items if items is None else items)

    @cached_property
    def data(self) -> Interactions:
        """All the events."""
        return self.whole or self.train.joined(self.test.with_baskets_after(self.train))


def auto(data: Interactions, *, seed: int = 0) -> Split:
    if is_timed(data):
        return by_time(data)
    return leave_last(data) if is_numbered(data) else holdout(data, seed=seed)


def is_timed(data: Interactions) -> bool:
    return data.timeline is not None and data.timeline.days > 0


def is_numbered(data: Interactions) -> bool:
    return "order" in data.report.columns


def holdout(data: Interactions, test_share: float = 0.2, *, seed: int = 0) -> Split:
    held = _random_pairs(data, test_share, seed)
    protocol = f"{test_share:.0%} of each user's items at random"
    again = partial(holdout, test_share=test_share, seed=seed + 1)
    low = _random_dislikes(data, held, test_share, seed)
    recipe = {"split": "holdout", "test_share": test_share, "seed": seed}
    parts = data.select(~held, ~low), data.select(held, low)
    return Split(*parts, protocol, again, data, recipe=recipe)


def by_user(
    data: Interactions, test_share: float = 0.1, *, hidden_share: float = 0.2, seed: int = 0
) -> Split:
    _require_share("test_share", test_share)
    hidden = _random_pairs(data, hidden_share, seed)
    low = _random_dislikes(data, hidden, hidden_share, seed)
    eligible = np.random.default_rng(seed).permutation(np.flatnonzero(data.pairs.lengths > 1))
    held = np.zeros(len(data.users), bool)
    held[eligible[: max(1, round(test_share * len(eligible)))]] = True
    events, dislikes = held[data.events.user], held[data.dislikes.user]
    return Split(
        data.select(~events, ~dislikes),
        data.select(events & hidden, dislikes & low),
        f"{hidden_share:.0%} of the items of {test_share:.0%} of users, who are unseen in training",
        partial(by_user, test_share=test_share, hidden_share=hidden_share, seed=seed + 1),
        data,
        replace(
            data,
            events=data.events.select(events & ~hidden),
            dislikes=data.dislikes.select(dislikes & ~low),
        ),
        recipe={
            "split": "by_user",
            "test_share": test_share,
            "hidden_share": hidden_share,
            "seed": seed,
        },
    )


def by_time(data: Interactions, test_share: float = 0.1, *, at: float | None = None) -> Split:
    _require_share("test_share", test_share)
    time = data.events.time
    if time is None or data.dislikes.time is None:
        raise DataError("A split by time needs times; name the column with --time-col.")
    start = _start_of_last(time, test_share) if at is None else at
    train = data.select(time < start, data.dislikes.time < start)
    protocol = f"the events from {format_time(start)} on"
    return Split(
        train,
        data.select(time >= start, data.dislikes.time >= start),
        protocol,
        partial(by_time, test_share=test_share),
        data,
        in_order=True,
        recipe={
            "split": "by_time",
            "test_share": test_share,
            "at": at,
        },
    )


def leave_last(data: Interactions) -> Split:
    user, time = data.events.user, data.events.time
    order = np.lexsort(
        [np.arange(len(user)), *(k for k in (data.events.step, time) if k is not None)]
    )
    last = np.zeros(len(data.users), np.int64)
    np.maximum.at(last, user[order], np.arange(len(user)))
    held = np.zeros(len(user), bool)
    held[order[last[np.bincount(user, minlength=len(last)) > 1]]] = True
    later = np.zeros(len(data.dislikes), bool)
    liked, disliked = (e.step if e.time is None else e.time for e in (data.events, data.dislikes))
    if liked is not None and disliked is not None:
        cuts = np.full(len(data.users), np.inf)
        cuts[user[held]] = liked[held]
        later = disliked >= cuts[data.dislikes.user]
    return Split(
        data.select(~held, ~later),
        data.select(held, later),
        "each user's last event",
        leave_last,
        data,
        in_order=True,
        recipe={"split": "leave_last"},
    )


def cold_items(
    data: Interactions, test_share: float = 0.2, *, items: Any = None, seed: int = 0
) -> Split:
    _require_share("test_share", test_share)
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


def given(
    train: Interactions,
    test: Interactions,
    *,
    candidates: Interactions | None = None,
    seed: int = 0,
) -> Split:
    before, after = train.timeline, test.events.time
    interleaved = before is not None and after is not None and np.median(after) < before.now()
    again = partial(holdout, seed=seed) if interleaved else partial(auto, seed=seed)
    place = train.widened(items=True, users=False).items.locate(test.items)[test.events.item]
    if of_new_items := bool((place >= len(train.items)).mean() > 0.5):
        again = partial(cold_items, seed=seed)
    ordered = (is_timed(train) or is_numbered(train)) and not (interleaved or of_new_items)
    return Split(
        train,
        test,
        "the given test set",
        again,
        candidates=candidates,
        in_order=ordered,
        of_new_items=of_new_items,
        recipe={"split": "given", "seed": seed},
    )


def _require_share(name: str, share: float) -> None:
    if not (isinstance(share, float) and 0 < share < 1):
        raise SettingError(f"{name} must lie between 0 and 1, not {share!r}.")


def _random_pairs(data: Interactions, share: float, seed: int) -> Mask:
    """Marks the events of a share of each user's distinct items, whatever the order of the rows."""
    _require_share("test_share", share)
    require_count("seed", seed, least=0)
    pairs = data.pairs
    user, lengths = pairs.row_numbers(), pairs.lengths
    order = np.argsort(user + np.random.default_rng(seed).random(len(user)) / 2)
    wanted = np.minimum(np.maximum(1, (lengths * share + 1e-9).astype(int)), lengths - 1)
    held = np.empty(len(user), bool)
    held[order] = np.arange(len(user)) - pairs.indptr[user] < wanted[user]
    return held[pairs.find(data.events.user, data.events.item)]


def _random_dislikes(data: Interactions, held: Mask, share: float, seed: int) -> Mask:
    """Marks a share of the disliked pairs. One that was also liked goes the way of the like."""
    user, item = data.dislikes.user, data.dislikes.item
    pairs = data.dislikes.pairs((len(data.users), len(data.disliked_items)))
    drawn = (np.random.default_rng([seed, 1]).random(len(pairs.indices)) < share)[
        pairs.find(user, item)
    ]
    if len(user) == 0:
        return drawn
    item = data.items.locate(data.disliked_items)[item]
    with_like = data.events.select(held).pairs(data.shape).find(user, item) >= 0
    return np.where(data.pairs.find(user, item) >= 0, with_like, drawn)


def _start_of_last(time: Doubles, share: float) -> float:
    """Events at one time stay on one side, and more than a few strays always train."""
    start = np.quantile(time, 1 - share, method="higher")
    if np.mean(time < start) >= min(MAX_STRAY_SHARE, (1 - share) / 2):
        return float(start)
    return float(time.min(where=time > start, initial=time.max()))
