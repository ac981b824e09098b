"""A setting's default, meaning, limits and search range, stated once beside the model."""

import inspect
import math
import typing
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from types import EllipsisType
from typing import Any, Literal

from recsmith.errors import SettingError

# What the data must have for a setting to be worth searching.
Needs = Literal["time", "order", "repeats"] | None


@dataclass(frozen=True)
class Range:
    """A search range of numbers.

    Args:
        low: The least value.
        high: The greatest.
        log: Whether to sample evenly on a log scale.
        step: The distance between values, if not all are allowed.

    Example:
        >>> Range(0, 0.8, step=0.1)
    """

    low: float
    high: float
    log: bool = False
    step: float | None = None

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}{', log' if self.log else ''}"


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]

    def __str__(self) -> str:
        return ", ".join(map(spell, self.values))


def log_range(low: float, high: float) -> Range:
    """A search range that is sampled evenly on a log scale.

    Args:
        low: The least value, above 0.
        high: The greatest.

    Returns:
        The range.

    Example:
        >>> log_range(1, 5000)
    """
    return Range(low, high, log=True)


def one_of(*values: Any) -> Choice:
    """A search among listed values.

    Args:
        *values: Numbers go in rising or falling order.

    Returns:
        The choice.

    Example:
        >>> one_of(32, 64, 128)
    """
    return Choice(values)


@dataclass(frozen=True)
class Setting:
    """`after_fit` marks a setting that can change without fitting again, and `penalty` one that
    is weighed against counts of events.
    """

    name: str
    kind: Any
    default: Any
    meaning: str
    search: Range | Choice | None = None
    above: float | None = None
    least: float = 0
    below: float = math.inf
    most: float = math.inf
    needs: Needs = None
    after_fit: bool = False
    penalty: bool = False
    convert: Callable[[Any], Any] | None = None  # checks a value that is no number, flag or word

    @property
    def whole(self) -> bool:
        return int in (self.kind, *typing.get_args(self.kind))

    def checked(self, value: Any) -> Any:
        """The value as a plain Python one, if it is allowed."""
        if self.convert is not None:
            return self.convert(value)
        options = typing.get_args(self.kind)
        if typing.get_origin(self.kind) is Literal:
            if isinstance(value, str) and value in options:
                return value
            raise self._refusal(value, f"one of {', '.join(options)}")
        if value is None and type(None) in options:
            return None
        kind = options[0] if options else self.kind
        if kind is bool:
            if isinstance(value, bool):
                return value
            raise self._refusal(value, "true or false")
        is_number = isinstance(value, Integral if kind is int else Real) and not isinstance(
            value, bool
        )
        if is_number and self._allows(value):
            return kind(value)
        raise self._refusal(value, self._describe_numbers(kind))

    def parse(self, text: str) -> Any:
        """The value of `--set name=text`."""
        word = text.strip().lower()
        if typing.get_origin(self.kind) is Literal:
            return word
        if word in WORDS:
            return WORDS[word]
        try:
            number = float(word)
        except ValueError:
            return text
        return int(number) if number.is_integer() else number

    def _allows(self, value: float) -> bool:
        is_high_enough = value >= self.least if self.above is None else value > self.above
        return is_high_enough and value < self.below and value <= self.most

    def _describe_numbers(self, kind: type) -> str:
        low = f" above {self.above:g}" if self.above is not None else f" of {self.least:g} or more"
        high = f", below {self.below:g}" if self.below < math.inf else ""
        high += f", up to {self.most:g}" if self.most < math.inf else ""
        return f"a {'whole ' if kind is int else ''}number{low}{high}"

    def _refusal(self, value: Any, expected: str) -> SettingError:
        return SettingError(f"The setting {self.name} must be {expected}, not {value!r}.")


WORDS = {"none": None, "true": True, "false": False}


def setting(default: Any, meaning: str, search: Range | Choice | None = None, **limits: Any) -> Any:
    """Declare a setting of a model, as a field of its dataclass.

    Args:
        default: Its value when none is given.
        meaning: A sentence for the help and the manual.
        search: The values that tuning tries. By default, it is not tuned.
        **limits: `least`, `above`, `most` and `below` bound a number. See `Setting` for the rest.

    Returns:
        The field.

    Example:
        >>> l2: float = setting(100.0, "The ridge penalty.", log_range(1, 5000), above=0)
    """
    return field(default=default, metadata={"meaning": meaning, "search": search, **limits})


def inherited(default: Any, search: Range | Choice | EllipsisType | None = ...) -> Any:
    """Give a base class's setting another default, and perhaps another search range.

    Args:
        default: The new default.
        search: The new range, or None not to tune it. By default, as in the base class.

    Returns:
        The field.

    Example:
        >>> learning_rate: float = inherited(0.001)
    """
    return field(default=default, metadata={} if search is ... else {"search": search})


@cache
def settings_of(model: type) -> dict[str, Setting]:
    """A model's own settings first, then those it inherits."""
    kinds, details = typing.get_type_hints(model), dict[str, dict[str, Any]]()
    for base in model.__mro__:
        for name in inspect.get_annotations(base).keys() & vars(base).get(
            "__dataclass_fields__", {}
        ):
            details[name] = {
                **vars(base)["__dataclass_fields__"][name].metadata,
                **details.get(name, {}),
            }
    depth = {
        name: at for at, base in enumerate(model.__mro__) for name in inspect.get_annotations(base)
    }
    return {
        each.name: Setting(
            each.name, kinds[each.name], each.default, **{"meaning": "", **details[each.name]}
        )
        for each in sorted(fields(model), key=lambda each: depth[each.name])
        if each.compare
    }


def listed(value: Any) -> list[Any]:
    """One value, or several as a list or as a,b."""
    if isinstance(value, str):
        return value.split(",")
    return list(value) if isinstance(value, Sequence | Set) else [value]


def layer_sizes(value: Any) -> int | tuple[int, ...]:
    sizes = tuple(
        int(each) if isinstance(each, Integral) or str(each).strip().isdecimal() else 0
        for each in listed(value)
    )
    if not sizes or min(sizes) < 1:
        raise SettingError(
            f"Hidden layers must be whole numbers of 1 or more, as 200 or 600,200, not {value!r}."
        )
    return sizes if len(sizes) > 1 else sizes[0]


def as_tuple(sizes: int | tuple[int, ...] | None) -> tuple[int, ...]:
    return sizes if isinstance(sizes, tuple) else () if sizes is None else (sizes,)


def spell(value: Any) -> str:
    """A value as `--set` takes it."""
    if isinstance(value, tuple):
        return ",".join(map(spell, value))
    return f"{value:g}" if isinstance(value, float) else str(value).lower()
