"""The ways to hold out part of a log: `rs.split.by_time(data)` and the like."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from recsmith.data import split as _splits
from recsmith.data.split import Split as Split
from recsmith.io.read import as_interactions
from recsmith.io.times import parse_time


def auto(data: Any, *, seed: int = 0) -> Split:
    """`by_time` if the times differ, `leave_last` if events are numbered, and else `holdout`.

    Args:
        data: `Interactions`, or anything that `read` takes.
        seed: Of the random choice.

    Returns:
        The `Split`.

    Raises:
        DataError: Nothing would be left to train or to test on.

    Example:
        >>> split = rs.split.auto("orders.csv")
    """
    return _splits.auto(as_interactions(data), seed=seed)


def by_time(data: Any, test_share: float = 0.1, *, at: object = None) -> Split:
    """Hold out the latest events.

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


def leave_last(data: Any) -> Split:
    """Hold out each user's last event: by time, then by the order of the rows.

    Training does not see the user's low ratings from that moment on, either.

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

    Validation is the last stretch of `train` where it has times, and a random holdout where it has
    none or where most of `test` lies within its span. Where most of `test` is of listed items that
    `train` lacks, it is `cold_items`.

    Args:
        train: `Interactions`, or anything that `read` takes.
        test: The same.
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
    listed = None if candidates is None else as_interactions(candidates)
    return _splits.given(
        as_interactions(train), as_interactions(test), candidates=listed, seed=seed
    )


KINDS: dict[str, Callable[..., Split]] = {
    each.__name__: each for each in (by_time, holdout, by_user, leave_last, cold_items, given)
}
