"""Times as people write them, as Unix seconds. A time with no zone is taken as UTC."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from recsmith.arrays import Doubles
from recsmith.data.report import ColumnFormat
from recsmith.errors import DataError
from recsmith.io.labels import encode
from recsmith.io.numbers import (
    distinct_texts,
    parse_numbers,
    plain_numbers,
    refuse_unreadable,
)
from recsmith.io.numeric_times import to_seconds
from recsmith.io.zones import split_zone

PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
NUMERIC_DATE = r"^(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d{2})\b[.,]?(.*)$"
LEADING_WEEKDAY = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* +"
LEADING_CLOCK = r"^(\d?\d:\d\d(?::\d\d)?(?: ?[AaPp][Mm])?),? +(\d[-/.\d]+)$"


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


def parse_time(value: object, form: ColumnFormat | None = None) -> float:
    """One time, given as a date, a text or a number. `form` is that of the column it is for."""
    form = {} if form is None else form.copy()
    seconds = float(read_times(pa.chunked_array([[str(value)]]), "time", None, form)[0])
    if np.isnan(seconds):
        raise DataError(f"{value!r} is not a time; write it as 2024-03-01 or 2024-03-01T12:00.")
    return seconds


def format_time(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s")).replace("T", " ")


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
    rest = times.isna() & texts.str.contains(r"\d{4}|\d[- ][A-Za-z]{3,}[- ]\d\d")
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
