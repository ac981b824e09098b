"""Every failure that a user can cause. Each message names the cause and the way out."""

import re
import traceback
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

# What PyTorch, the loader of libraries and Python's threads say in place of a MemoryError.
OUT_OF_MEMORY = "allocate memory|bad_alloc|failed to map segment|can't start new thread"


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


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to stand inside a sentence of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(".") if lines else type(error).__name__


def as_failure(error: Exception) -> RecsmithError:
    """For one model's failure among many. It is a new error, so it keeps no weights alive."""
    if isinstance(error, RecsmithError):
        return type(error)(str(error))
    cause = first_line(error)
    if isinstance(error, MemoryError) or re.search(OUT_OF_MEMORY, str(error)):
        return TooLargeError(f"Memory ran out ({cause}); use less data or a smaller model.")
    failure = TrainingError(f"{type(error).__name__}: {cause}.")
    failure.add_note("".join(traceback.format_exception(error)))
    return failure
