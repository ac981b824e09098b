"""The ways to hold out part of a log: `rs.split.by_time(data)` and the like."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from recsmith.data import split as _splits
from recsmith.data.interactions import Interactions
from recsmith.data.split import Split as Split
from recsmith.data.split import folds as _folds
from recsmith.io.options import ReadOptions
from recsmith.io.read import as_interactions, read_with
from recsmith.io.times import parse_time
from recsmith.runtime.options import log


def auto(data: Any, test_share: float | None = None, *, seed: int = 0) -> Split:
    """Choose a split from the shape of the log. Its `reason` says why.

    Short visits get `next_event`, and other logs with times `by_time`. Steps or baskets without
    times get `leave_last` or `last_basket`, and the rest `holdout`.

    Args:
        data: `Interactions`, or anything that `read` takes.
        test_share: The share to hold out. With one, `holdout` stands in for the splits that
            have none.
        seed: Of the random choice.

    Returns:
        The `Split`.

    Raises:
        DataError: Nothing would be left to train or to test on.

    Example:
        >>> print(rs.split.auto("orders.csv").reason)
    """
    split = _splits.auto(as_interactions(data), test_share, seed=seed)
    log.info("Split: %s. %s", split.recipe["split"].replace("_", "-"), split.reason)
    return split


def by_time(data: Any, test_share: float = 0.1, *, at: object = None) -> Split:
    """Hold out the latest events.

    Users who first appear after the cut are shown the first half of their baskets, as `revealed`,
    and are asked for the rest. A basket goes by the time of its last line.

    Args:
        data: `Interactions`, or anything that `read` takes.
        test_share: The share of the events to hold out.
        at: A date, text or number. All events from then on are held out, whatever their share.

    Returns:
        The `Split`.

    Raises:
        DataError: The log has no times, or nothing lies on one side of the cut.
        SettingError: A share is not between 0 and 1.

    Example:
        >>> split = rs.split.by_time(data, at="2024-03-01")
    """
    data = as_interactions(data)
    if at is None:
        return _splits.by_time(data, test_share)
    split = _splits.by_time(data, test_share, at=parse_time(at, data.report.formats.get("time")))
    return replace(split, recipe=split.recipe | {"at": str(at)})


def holdout(data: Any, test_share: float = 0.2, *, seed: int = 0) -> Split:
    """Hold out a random share of each user's items: at least one, of those who have two.

    Where users have several baskets, whole baskets are drawn, and their events are left out of
    the test if training has the same pair.

    Args:
        data: `Interactions`, or anything that `read` takes.
        test_share: The share of each user's distinct items to hold out.
        seed: Of the random choice.

    Returns:
        The `Split`.

    Raises:
        DataError: Nothing would be left to train or to test on.
        SettingError: A share is not between 0 and 1.

    Example:
        >>> split = rs.split.holdout(data, 0.2)
    """
    return _splits.holdout(as_interactions(data), test_share, seed=seed)


def by_user(
    data: Any, test_share: float = 0.1, *, hidden_share: float = 0.2, seed: int = 0
) -> Split:
    """Hold out whole users, reveal most of their items and ask for the rest (Liang 2018).

    Args:
        data: `Interactions`, or anything that `read` takes.
        test_share: The share of the users whom training never sees.
        hidden_share: The share of their items that a model has to find.
        seed: Of the random choice.

    Returns:
        The `Split`.

    Raises:
        DataError: Nothing would be left to train or to test on.
        SettingError: A share is not between 0 and 1.

    Example:
        >>> split = rs.split.by_user(data, 0.1)
    """
    return _splits.by_user(as_interactions(data), test_share, hidden_share=hidden_share, seed=seed)


def next_event(data: Any, test_share: float = 0.1) -> Split:
    """Hold out the latest visits, and ask for each of their events given all the earlier ones.

    With times, the cut is one moment, moved back a little if that keeps every visit whole. Without,
    the last users are held out: by their first step if steps run through the log, else by ID.

    Args:
        data: `Interactions`, or anything that `read` takes.
        test_share: The share of the events to hold out.

    Returns:
        The `Split`. Each of its test baskets that has an earlier one is a case, up to 100 a user.

    Raises:
        DataError: Nothing would be left to train or to test on.
        SettingError: A share is not between 0 and 1.

    Example:
        >>> rs.evaluate("ease", rs.split.next_event("clicks.csv"), repeats=True).cases
    """
    return _splits.next_event(as_interactions(data), test_share)


def last_basket(data: Any) -> Split:
    """Hold out the last basket of each user who has two or more.

    Training does not see the user's low ratings from that basket on, either.

    Args:
        data: `Interactions`, or anything that `read` takes.

    Returns:
        The `Split`.

    Raises:
        DataError: No user has two baskets.

    Example:
        >>> split = rs.split.last_basket(rs.read("orders.csv", basket_col="InvoiceNo"))
    """
    return _splits.last_basket(as_interactions(data))


def leave_last(data: Any) -> Split:
    """Hold out each user's last event, with the rest of its basket, as `last_basket` does.

    Where there are no times, steps or baskets, the last event is the last row.

    Args:
        data: `Interactions`, or anything that `read` takes.

    Returns:
        The `Split`.

    Raises:
        DataError: Nothing would be left to train or to test on.

    Example:
        >>> split = rs.split.leave_last(data)
    """
    return _splits.leave_last(as_interactions(data))


def cold_items(data: Any, test_share: float = 0.2, *, items: Any = None, seed: int = 0) -> Split:
    """Hold out all events of some items, and rank only those items.

    Args:
        data: `Interactions` that were read with a table of items.
        test_share: The share of the items to draw at random.
        items: The IDs to hold out instead.
        seed: Of the random choice.

    Returns:
        The `Split`.

    Raises:
        DataError: The items have no features, or a side would be empty.
        SettingError: A share is not between 0 and 1.

    Example:
        >>> split = rs.split.cold_items(rs.read("orders.csv", items="items.csv"))
    """
    return _splits.cold_items(as_interactions(data), test_share, items=items, seed=seed)


def given(train: Any, test: Any, *, candidates: Any = None, seed: int = 0) -> Split:
    """Use a split made elsewhere.

    Validation takes the form of the test set, and `reason` says which that is. If nearly all test
    users are new and their events are in order, each prefix is a case, as in `next_event`. Test
    events after a cut in time give `by_time`, and those after their own user's give `last_basket`.
    Listed items that `train` lacks give `cold_items`, and anything else `holdout`.

    Args:
        train: `Interactions`, or anything that `read` takes.
        test: The same. A file or frame is read with the columns and formats of `train`.
        candidates: Pairs of a user and an item to rank beside that user's test items. By
            default, the whole catalogue is ranked.
        seed: Of a random validation split.

    Returns:
        The `Split`.

    Raises:
        DataError: A part cannot be read or is empty.

    Example:
        >>> split = rs.split.given("train.csv", "test.csv")
    """
    train = as_interactions(train)
    listed = None if candidates is None else as_interactions(candidates)
    if not isinstance(test, Interactions):
        test = read_with(test, ReadOptions(), train.report)
    return _splits.given(train, test, candidates=listed, seed=seed)


def folds(split: Split, count: int) -> list[Split]:
    """The folds on which `compare(split, folds=count)` tests, from the oldest on.

    A holdout is repeated on other events, with at most half of the log held out in all. Any other
    split is made again of its own training part, which with times gives rolling windows.

    Args:
        split: Any `Split` but a given one.
        count: The number of folds.

    Returns:
        A `Split` for each. They share one `validation`, which has no test event of any of them.

    Raises:
        DataError: The log is too small for that many.
        SettingError: The split is a given one.

    Example:
        >>> windows = rs.split.folds(rs.split.by_time(data), 3)
    """
    return _folds.folds(split, count)


KINDS: dict[str, Callable[..., Split]] = {
    each.__name__: each
    for each in (by_time, next_event, last_basket, leave_last, holdout, by_user, cold_items, given)
}
