"""Several tests of one log, and one validation split that knows none of their test events."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from recsmith.data.split.base import Split
from recsmith.data.split.ordered import by_time
from recsmith.data.split.random import holdouts
from recsmith.errors import DataError, SettingError
from recsmith.runtime.options import require_count

# A log that needs folds has few users in one window, so validation takes a longer one if it must.
MIN_VALIDATION_USERS, LONGER_WINDOWS = 100, (0.2, 0.3)


def folds(split: Split, count: int) -> list[Split]:
    """From the oldest on. The last is `split` itself, but for the share of a holdout."""
    require_count("folds", count)
    if count == 1:
        return [split]
    if (kind := split.recipe.get("split")) == "given":
        raise SettingError("A given test set is one fold; leave out --folds, or --test.")
    if kind == "holdout":
        drawn = holdouts(split.data, split.recipe["test_share"], count, split.recipe["seed"])
        return [replace(each, reason=split.reason) for each in drawn]
    found = list(islice(receding(split), count))
    if len(found) < count:
        raise DataError(f"The log is too small for {count} folds; ask for fewer.")
    return with_validation(found[::-1])


def receding(split: Split) -> Iterator[Split]:
    """`split`, then the same split of its training part, and so on while there is one."""
    kind = split.recipe.get("split")
    with suppress(DataError):
        while split.recipe.get("split") == kind:
            yield split
            split = split.split_again(split.train)


def with_validation(windows: list[Split]) -> list[Split]:
    """Each with the same validation split, which is of the training part of the first."""
    first = windows[0]
    validation = first.split_again(first.train)
    if first.recipe.get("split") == "by_time":
        for share in LONGER_WINDOWS:
            is_small = len(validation.test.users) < MIN_VALIDATION_USERS
            if is_small and share > validation.recipe["test_share"]:
                validation = by_time(first.train, share)
    return [replace(each, shared_validation=validation) for each in windows]
