"""Zones, units, and which column is the time."""

import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import recsmith as rs
from recsmith.io.times import parse_time

TEN = pd.Timestamp("2024-03-21 10:00").timestamp()
ZONED = [
    "2024-03-21 10:00",
    "2024-03-21T12:00:00+02:00",
    "2024-03-21T05:00:00\u221205:00",
    "2024-03-21 18:00:00 UTC+8",
    "2024-03-21 15:30 UTC+05:30",
    "2024-03-21 15:30 gmt +530",
    "2024-03-21 07:00 (GMT\u22123)",
    "2024-03-21 12:00:00 +0200 CEST",
    "2024-03-21 13:00:00.000 +0300 +03",
    "2024-03-21T11:00+01:00[Europe/Paris]",
    "2024-03-21T10:00Z[UTC]",
    "Thu Mar 21 2024 11:00:00 GMT+0100 (Central European Standard Time)",
    "Thu, 21 Mar 2024 10:00:00 GMT",
    "Thu Mar 21 06:00:00 -0400 2024",
    "Thu Mar 21 10:00:00 UTC 2024",
    "March 21st, 2024 at 6:00 p.m. GMT+8",
    "21/03/2024 12:00 GMT+0200",
    "03/21/2024 5:00 AM UTC-5",
]


@pytest.fixture(params=["UTC0", "CET-1CEST", "GMT0BST,M3.1.0,M10.5.0"])
def machine_zone(request):
    if not hasattr(time, "tzset"):
        pytest.skip("needs time.tzset")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


def times_of(values, name="time", **options):
    return rs.read(pd.DataFrame({"user": 1, "item": 1, name: values}), **options).events.time


@pytest.mark.parametrize("text", ZONED)
def test_zones(text, machine_zone):
    assert parse_time(text) == TEN
    others = ["2024-03-21T11:00+01:00", "2024-03-21 10:00"]
    assert times_of([text, *others], where=f"time<={text}").tolist() == [TEN] * 3


@pytest.mark.parametrize(
    "zone",
    ["CET", "CEST", "EST", "(CET)", "Europe/Paris", "Etc/GMT+2", "UTC+5.5", "GMT Daylight Time"],
)
def test_a_zone_that_cannot_be_read_is_refused(zone, machine_zone):
    with pytest.raises(rs.DataError, match="time zone"):
        times_of(["2024-03-21 10:00"] * 50 + [f"2024-03-21 12:00:00 {zone}"])


def test_a_remark_among_times_is_a_gap():
    assert times_of(["21 Mar 2024 10:00", "Total of 2024 orders"]).tolist() == [TEN]


@pytest.mark.parametrize(
    "values",
    [
        np.linspace(0, 30 * 86_400e6, 2000),
        np.linspace(0, 3600e9, 2000),
        np.linspace(-1.5e11, 1.6e12, 2000),
        np.append(np.linspace(0, 2.8e11, 500), np.linspace(3e11, 4e12, 20_000)),
    ],
)
@pytest.mark.parametrize("kind", [int, str])
def test_numbers_keep_their_order(values, kind):
    times = times_of(values.astype(np.int64).astype(kind))
    assert len(times) == len(values) and (np.diff(times) > 0).all()


@pytest.mark.parametrize("stray", [0, -1, 99991231, 10**13, 9 * 10**18])
@pytest.mark.parametrize("n_rows", [3, 300])
@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (20240321, TEN - 36_000),
        (20240321100000, TEN),
        (45372, TEN - 36_000),
        (int(TEN), TEN),
        (int(TEN) * 1000, TEN),
        (500, 500),
    ],
)
def test_no_stray_value_decides_the_unit(value, seconds, n_rows, stray):
    assert times_of([value] * n_rows + [stray])[:n_rows].tolist() == [seconds] * n_rows


def test_unix_units_may_be_mixed():
    assert times_of([TEN, TEN * 1000, TEN * 1e6] * 20).tolist() == [TEN] * 60


FRAME = pd.DataFrame(
    {"user": [1, 2], "item": [1, 2], "seen on": pd.to_datetime([TEN, TEN + 60], unit="s")}
)
WRITERS = {
    "a.parquet": FRAME.to_parquet,
    "a.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "a.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True, date_format="iso"),
    "a.json": lambda path: FRAME.to_json(path, orient="records", date_format="iso"),
}


def test_a_typed_date_is_the_time(tmp_path):
    for name, write in WRITERS.items():
        write(tmp_path / name)
    for source in (
        FRAME,
        FRAME.astype({"seen on": object}),
        FRAME.set_index("seen on").rename_axis(None),
        FRAME.assign(birthDate=FRAME["seen on"], signup=FRAME["seen on"]),
        pa.table(FRAME),
        pl.from_pandas(FRAME),
        *(tmp_path / name for name in WRITERS),
    ):
        assert rs.read(source).events.time.tolist() == [TEN, TEN + 60]
        assert rs.read(source, time_col="none").events.time is None


def test_other_typed_dates():
    assert rs.read(FRAME.rename(columns={"seen on": "release_date"})).events.time is None
    sparse = FRAME.reindex(range(5)).assign(user=1, item=1)
    assert (len(rs.read(sparse)), rs.read(sparse).events.time) == (5, None)
    two = FRAME.assign(paid=FRAME["seen on"])
    with pytest.raises(rs.DataError, match=r"'seen on' or 'paid'.*--time-col"):
        rs.read(two)
    model = rs.fit(rs.Popular(), FRAME[["user", "item"]])
    assert len(model.update(two.assign(item=3)).data) == 4


def test_a_zone_after_an_hour_alone_is_refused(machine_zone):
    with pytest.raises(rs.DataError, match="time zone"):
        parse_time("March 1, 2024 3 PM CET")


@pytest.mark.parametrize("form", ["Fri {} 10:30", "Friday, {} 10:30", "10:30 {}", "10:30 AM, {}"])
def test_the_day_order_holds_after_a_weekday_or_a_clock_time(form):
    times = [form.format(date) for date in ("01/03/2024", "15/03/2024")]
    data = rs.read({"user": "u", "item": ["a", "b"], "time": times})
    assert data.events.time[0] == pd.Timestamp("2024-03-01 10:30", tz="UTC").timestamp()


@pytest.mark.parametrize("kind", [*map(pa.timestamp, ("s", "ms", "us", "ns")), pa.date32()])
def test_typed_times_of_every_unit_become_seconds(kind):
    day = pa.array([86_400], pa.timestamp("s")).cast(kind)
    assert rs.read(pa.table({"user": [1], "item": [1], "time": day})).events.time[0] == 86_400
