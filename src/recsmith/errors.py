"""Every failure that a user can cause. Each message names the cause and the way out."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class RecsmithError(Exception):
    """Base class of all recsmith errors."""


class DataError(RecsmithError, ValueError):
    """The data is missing, unreadable, ambiguous or empty."""


class SettingError(RecsmithError, ValueError):
    """A model, setting or option is unknown or out of range."""


class StoreError(RecsmithError):
    """A saved model is damaged, or a result cannot be written."""


class TooLargeError(RecsmithError, MemoryError):
    """The job would not fit in memory."""


class TrainingError(RecsmithError, ArithmeticError):
    """Fitting or scoring gave numbers that cannot be trusted."""


class MissingExtraError(RecsmithError, ImportError):
    """An optional dependency is not installed."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown name: the nearest known one, and all of them."""
    names = list(known)
    nearest = get_close_matches(word, names, n=1)
    hint = f"did you mean {nearest[0]!r}? Choose" if nearest else "choose"
    return f"{hint} from: {', '.join(names)}."


def some(ids: Sequence[object]) -> str:
    """The first few, for a message."""
    more = f" and {len(ids) - 5:,} more" if len(ids) > 5 else ""
    return ", ".join(map(repr, ids[:5])) + more
