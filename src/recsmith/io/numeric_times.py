"""Times that are written as numbers. Most of a column's values decide the unit for all of it."""

import numpy as np
import pandas as pd

from recsmith.arrays import Array, Doubles, Mask
from recsmith.data.report import ColumnFormat
from recsmith.data.timeline import DAY, MAX_STRAY_SHARE
from recsmith.io.columns import plain

UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
SPREADSHEET_DAYS = "spreadsheet days"
SPREADSHEET_EPOCH = 25_569  # 1970-01-01 as a spreadsheet's day number
MIN_UNIX, MAX_UNIX = 2.84e8, 4.2e9  # 1979 and 2103
MAX_SECONDS = 1e11  # past the year 5000
SAMPLE_SIZE = 50_000


def to_seconds(numbers: Doubles, name: str, form: ColumnFormat) -> Doubles:
    """Overwrites `numbers`. A unit that another file might not show is noted in `form`."""
    numbers[np.isinf(numbers)] = np.nan
    if form.get("unit") in UNITS:  # later relative times may look like any other form
        return _scaled(numbers, UNITS.index(form["unit"]))
    sample = numbers[:: (len(numbers) // SAMPLE_SIZE) | 1]
    sample = sample[np.abs(sample) > 0]  # zero fits every unit
    if len(sample) == 0:
        return numbers
    for pattern, first, last in (("%Y%m%d", 19e6, 21e6), ("%Y%m%d%H%M%S", 19e12, 21e12)):
        in_range = _mostly((first < sample) & (sample < last))
        if in_range and _mostly(np.isfinite(_from_digits(sample, pattern, first, last))):
            return _from_digits(numbers, pattern, first, last)
    is_dated = "unit" in form or any(word in plain(name) for word in ("date", "time"))
    if is_dated and _mostly((sample > 30_000) & (sample < 60_000)):
        form["unit"] = SPREADSHEET_DAYS
        return np.round((numbers - SPREADSHEET_EPOCH) * DAY)
    if (seconds := _from_unix(numbers, sample)) is not None:
        return seconds
    size = np.quantile(np.abs(sample), 1 - MAX_STRAY_SHARE, method="lower")
    power = sum(bool(size >= MAX_SECONDS * 1000**n) for n in range(len(UNITS) - 1))
    form["unit"] = UNITS[power]
    return _scaled(numbers, power)


def _mostly(fits: Mask) -> bool:
    n_strays = len(fits) - int(fits.sum())
    return n_strays <= max(1, MAX_STRAY_SHARE * len(fits)) and 2 * n_strays < len(fits)


def _from_digits(numbers: Doubles, pattern: str, first: float, last: float) -> Doubles:
    codes, distinct = pd.factorize(numbers)
    digits = np.where((first < distinct) & (distinct < last), distinct, 0).astype(np.int64)
    dates = pd.to_datetime(digits.astype(str), format=pattern, errors="coerce")
    return np.append((dates - pd.Timestamp(0, unit="s")).total_seconds(), np.nan)[codes]


def _from_unix(numbers: Doubles, sample: Doubles) -> Doubles | None:
    """None unless these are Unix times, of which each may have a unit of its own."""
    powers = _unix_powers(sample)
    if not _mostly(powers >= 0):
        return None
    usual = int(np.bincount(powers[powers >= 0]).argmax())
    ends = np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])
    if (_unix_powers(ends) == usual).all():
        return _scaled(numbers, usual)
    powers = _unix_powers(numbers)
    plausible = numbers[powers >= 0]
    # Relative times fill the span between two units, which a real mix leaves empty.
    between = (powers < 0) & (plausible.min() < numbers) & (numbers < plausible.max())
    if between.sum() > ((powers >= 0) & (powers != usual)).sum():
        return None
    powers[powers < 0] = usual
    for power in range(1, len(UNITS)):
        np.divide(numbers, 1000, out=numbers, where=powers >= power)
    return numbers


def _unix_powers(numbers: Doubles) -> Array:
    """The position in `UNITS` that makes each a plausible Unix time, or -1."""
    powers = np.full(len(numbers), -1, np.int8)
    for power in range(len(UNITS)):
        powers[(MIN_UNIX * 1000**power <= numbers) & (numbers <= MAX_UNIX * 1000**power)] = power
    return powers


def _scaled(numbers: Doubles, power: int) -> Doubles:
    for _ in range(power):  # rounds as the times in saved models did, so that repeats are known
        numbers /= 1000
    return numbers
