"""Times as people write them, as Unix seconds. A time with no zone is taken as UTC."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.arrays import Array, Doubles, Mask
from recsmith.data.report import ColumnFormat
from recsmith.data.timeline import DAY, MAX_STRAY_SHARE
from recsmith.errors import DataError
from recsmith.io.cells import (
    ZERO_DECIMALS,
    distinct_texts,
    encode,
    parse_numbers,
    plain_numbers,
    refuse_unreadable,
    tidy_text,
)
from recsmith.io.columns import plain

PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
NUMERIC_DATE = r"^(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d{2})\b[.,]?(.*)$"
LEADING_WEEKDAY = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* +"
LEADING_CLOCK = r"^(\d?\d:\d\d(?::\d\d)?(?: ?[AaPp][Mm])?),? +(\d[-/.\d]+)$"

UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
SPREADSHEET_DAYS = "spreadsheet days"
SPREADSHEET_EPOCH = 25_569  # 1970-01-01 as a spreadsheet's day number
MIN_UNIX, MAX_UNIX = 2.84e8, 4.2e9  # 1979 and 2103
MAX_SECONDS = 1e11  # past the year 5000
SAMPLE_SIZE = 50_000

CLOCK = r"\d(?::\d\d){1,2}(?:[.,]\d+)?(?: ?[ap]\.?m\b\.?)?|\d ?[ap]m\b"
UTC = r"\(?(?<![a-z/])(?:GMT|UTC?|Z)(?![a-z])"
OFFSET = r"(?P<sign>[-+]) ?(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?(?![\d.:])"
# Beside an offset, a name adds nothing: +0200 CEST, +01:00[Europe/Paris], +0300 +03.
NAME = r"\)?(?: *(?:\(.*\)|\[.*\]|[a-z]\D*?(?= \d{4}$|$)|[-+]\d+$))?"
WITH_OFFSET = re.compile(rf"(?i)(?:(?P<clock>{CLOCK})|{UTC}) *{OFFSET}{NAME}")
WITHOUT_OFFSET = re.compile(rf"(?i){UTC}(?! *\(?[-+])\)?(?: *(?:\(\D*\)|\[\D*\]))?")
DATE_WORD = re.compile(
    r"(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]*"
    r"|[ap]\.?m|st|nd|rd|th|at|of|on"
)


def read_times(
    column: pa.ChunkedArray, name: str, day_first: bool | None, form: ColumnFormat | None = None
) -> Doubles:
    """A time for every row, and NaN for a gap."""
    form = {} if form is None else form
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(column.type):
        return _seconds(column)
    if (numbers := plain_numbers(column)) is not None:
        return to_seconds(numbers, name, form)
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return _seconds(column.cast(pa.timestamp("us", zone)))
    coded = encode(column)
    texts = distinct_texts(coded)
    if texts.str.fullmatch(r"-?\d*([.,]\d+)?([eE]\+?\d+)?|\d{1,3}([, .]\d{3}){3,}").mean() > 0.5:
        numbers = parse_numbers(texts, name, None, form)
        refuse_unreadable(coded, texts, np.isnan(numbers), name, "a time")
        return to_seconds(coded.spread(numbers, np.nan), name, form)
    seconds = _from_texts(texts, name, day_first, form)
    refuse_unreadable(coded, texts, np.isnan(seconds), name, "a time")
    return coded.spread(seconds, np.nan)


def read_clock(column: pa.ChunkedArray, name: str) -> Doubles:
    """Times of day as seconds from midnight, and NaN for a gap."""
    coded = encode(column)
    texts = distinct_texts(coded)
    seconds = _from_texts(("1970-01-01 " + texts).where(texts != "", ""), name, None, {})
    refuse_unreadable(coded, texts, np.isnan(seconds), name, "a time of day")
    return coded.spread(seconds, np.nan)


def joined_dates(*parts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Columns of years, months and days as one of written dates."""
    texts = (pc.replace_substring_regex(tidy_text(part), ZERO_DECIMALS, r"\1") for part in parts)
    return pa.chunked_array([pc.binary_join_element_wise(*texts, pa.scalar("-", "large_string"))])


def parse_time(value: object, form: ColumnFormat | None = None) -> float:
    """One time, given as a date, a text or a number. `form` is that of the column it is for."""
    form = {} if form is None else form.copy()
    seconds = float(read_times(pa.chunked_array([[str(value)]]), "time", None, form)[0])
    if np.isnan(seconds):
        raise DataError(f"{value!r} is not a time; write it as 2024-03-01 or 2024-03-01T12:00.")
    return seconds


def _seconds(column: pa.ChunkedArray) -> Doubles:
    ticks = plain_numbers(column.cast(pa.int64()))
    assert ticks is not None
    ticks /= PER_SECOND[column.type.unit]
    return ticks


def _from_texts(
    texts: "pd.Series[str]", name: str, day_first: bool | None, form: ColumnFormat
) -> Doubles:
    if texts[texts != ""].str.fullmatch(r"\d?\d:\d\d(:\d\d)?( ?[AaPp][Mm])?").all() and any(texts):
        raise DataError(
            f"{name!r} holds times of day without dates; name the dates with --time-col."
        )
    texts = _year_first(texts, name, day_first, form)
    times = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    # Without a year, the lenient parser would make one up.
    rest = times.isna() & texts.str.contains(
        r"\d{4}|\d[- ][A-Za-z]{3,}[- ]\d\d|[A-Za-z]{3}-\d\d-\d\d"
    )
    seconds = _seconds(pa.chunked_array([pa.array(times)]))
    zoned = [split_zone(text, name) for text in texts[rest]]
    local = pd.Series([text for text, _ in zoned], dtype="str")
    with warnings.catch_warnings(action="ignore"):
        others = pd.to_datetime(local, format="mixed", utc=True, errors="coerce")
    offsets = np.array([offset for _, offset in zoned])
    seconds[rest.to_numpy()] = _seconds(pa.chunked_array([pa.array(others)])) - offsets
    return seconds


def _year_first(
    texts: "pd.Series[str]", name: str, day_first: bool | None, form: ColumnFormat
) -> "pd.Series[str]":
    """Rewrite dates such as 31/12/2024 as 2024-12-31, in the one order that fits them all."""
    texts = texts.str.replace(LEADING_WEEKDAY, "", regex=True)
    texts = texts.str.replace(LEADING_CLOCK, r"\2 \1", regex=True)
    parts = texts.str.extract(NUMERIC_DATE).dropna(subset=[0])
    if parts.empty:
        return texts
    first, second, year = (parts[at].astype(int) for at in (0, 2, 3))
    if day_first is None:
        as_day, as_month = bool((first > 12).any()), bool((second > 12).any())
        dotted = bool((parts[1] == ".").all())  # no country writes the month first with dots
        if as_day != as_month:
            day_first = as_day
        elif not as_day:
            day_first = form.get("day_first", dotted or None)
        if day_first is None and (first != second).any():
            example = texts[parts.index[first != second][0]]
            raise DataError(
                f"Dates in {name!r} such as {example!r} could have the day or the month first; "
                "say which with --day-first or --month-first."
            )
    if day_first is not None:
        form["day_first"] = day_first
    day, month = (parts[0], parts[2]) if day_first else (parts[2], parts[0])
    year = year.mask(year < 100, year + np.where(year < 70, 2000, 1900))
    dates = (
        year.astype(str) + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[4].fillna("")
    )
    # The lenient parser would swap a month above 12 with its day.
    dates = dates.mask(month.astype(int) > 12, "day " + day + " of month " + month)
    return dates.reindex(texts.index).fillna(texts)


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


def split_zone(text: str, name: str) -> tuple[str, float]:
    """The time without its zone, and the seconds by which that zone is ahead of UTC."""
    local, offset = text.replace("\u2212", "-").replace("\u2013", "-"), 0.0
    if match := WITH_OFFSET.search(local):
        minutes = 60 * int(match["hours"]) + int(match["minutes"] or 0)
        offset = minutes * (60.0 if match["sign"] == "+" else -60.0)
        local = f"{local[: match.start()]}{match['clock'] or ''} {local[match.end() :]}"
    else:
        local = WITHOUT_OFFSET.sub(" ", local, count=1)
    # A zone follows the time of day, or else the date.
    if end := re.search(rf"(?i){CLOCK}", local) or re.search(r"\d(?=\D*$)", local):
        words = re.findall(r"(?i)[ap]\.m|[^\W\d_]+|\+", local[end.end() :])
        is_time = re.search(r"\d[-/., :]+\w+[-/., :]+\d|\dT\d", local)
        if is_time and not all(map(DATE_WORD.fullmatch, words)):
            raise DataError(
                f"Cannot read the time zone of {text!r} in {name!r}; write it as an offset "
                "such as +02:00, or leave it out for UTC."
            )
    return local.strip(), offset
