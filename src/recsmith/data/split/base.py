"""The two parts of a log, and what a model is told of the test users."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

from recsmith.data.history import History
from recsmith.data.ids import Ids
from recsmith.data.interactions import Interactions
from recsmith.errors import DataError, SettingError


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """A model is fitted on `train` and measured on `test`. `rs.split` has the ways to make one.

    Attributes:
        train: The `Interactions` to fit on.
        test: The held-out ones.
        protocol: What was held out, in words.
        reason: Why `auto` or `given` chose this form, in a sentence.
        revealed: What is shown of test users whom the model is not fitted on. In a split by time
            these events are in `test` too, and are not asked for.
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
    unrevealed: Interactions | None = None  # the rest of `test`, if `revealed` is part of it
    past: Interactions | None = None  # the users' histories, if `train` has only part of them
    candidates: Interactions | None = None
    only: Ids | None = None  # the items that are ranked, if not all are
    in_order: bool = False  # whether a user's test events come after their history
    by_prefix: bool = False  # whether each test basket is asked for, given all before it
    of_new_items: bool = False  # whether the test is mostly of items that `train` has no event of
    shared_validation: "Split | None" = None  # that of all the folds, if this is one of several
    user_share: float = 1.0  # below 1 if it is of a sample of the log's users
    reason: str = ""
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
        return self.shared_validation or self.split_again(self.train)

    @property
    def asked(self) -> Interactions:
        """The test events that a model has to find."""
        return self.unrevealed or self.test

    @cached_property
    def known(self) -> Interactions:
        """A log with all that is known of the test users before any test event is asked for."""
        past = self.past or self.train
        return past.of_users(self.test.users).joined(self.revealed) if self.revealed else past

    def histories(self, users: Ids, items: Ids | None = None) -> History:
        """What is `known` of some test users, over the items of `train` or those given."""
        return self.known.histories(users, self.train.items if items is None else items)

    @cached_property
    def data(self) -> Interactions:
        """All the events."""
        return self.whole or self.train.joined(self.test_after(self.train))

    def test_after(self, past: Interactions) -> Interactions:
        """`test`, numbered to follow `past` if the two were read apart."""
        if self.whole is not None:
            return self.test
        test = self.test.with_baskets_after(past)
        return test.with_steps_after(past) if self.in_order else test


def require_share(name: str, share: float) -> None:
    if not (isinstance(share, float) and 0 < share < 1):
        raise SettingError(f"{name} must lie between 0 and 1, not {share!r}.")
