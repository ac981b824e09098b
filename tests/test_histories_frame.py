"""Baskets in a log, and frames of histories that are read like it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import recsmith as rs
from recsmith.io.appending import appended
from recsmith.io.histories import read_histories

PLAIN = rs.read({"user": [1, 2], "item": ["a", "b"]})
SHOP = pd.DataFrame(
    {
        "Shopper": ["x", "x", "y", "y"],
        "Thing": ["a", "b", "a", "c"],
        "When": ["28/02/2024", "28/02/2024", "01/03/2024", "02/03/2024"],
        "Stars": [9, 8, 10, 2],
        "Did": ["view", "buy", "buy", "buy"],
        "Qty": 1,
        "Country": "UK",
        "Invoice": [1, 1, 1, 2],
    }
)
OPTIONS = {
    "user_col": "Shopper",
    "item_col": "Thing",
    "time_col": "When",
    "event_col": "Did",
    "event_weights": "view=1,buy=5",
    "basket_col": "Invoice",
    "where": "Country=UK",
    "min_per_user": 1,
}
FULL = rs.read(SHOP, **OPTIONS)


def rows(data, dislikes=False):
    events, items = (data.dislikes, data.disliked_items) if dislikes else (data.events, data.items)
    return list(zip(data.users.listed(events.user), items.listed(events.item), strict=True))


def groups(*codes):
    return pd.factorize(np.concatenate(codes))[0].tolist()


def test_a_basket_is_one_users_rows_with_one_value(tmp_path):
    (tmp_path / "log.csv").write_text(
        "user,item,basket\nu,a,7\nu,b,\nv,a,7\nu,c, 7\nu,d,\nu,e,007\nv,b,7\n"
    )
    assert rs.read(tmp_path / "log.csv", basket_col="none").events.basket is None
    basket = rs.read(tmp_path / "log.csv").events.basket
    assert (basket.dtype, groups(basket)) == (np.int32, [0, 1, 2, 0, 3, 4, 2])


def test_the_column_of_baskets_keeps_its_other_role():
    data = rs.read({"session": [1, 1], "item": [1, 2], "time": [5, 6]}, basket_col="time")
    assert (data.events.time.tolist(), groups(data.events.basket)) == ([5, 6], [0, 1])


@pytest.mark.parametrize("min_per_user", [0, 1])  # which moves the dislike among the pruned events
@pytest.mark.parametrize(
    ("left_out", "expected"), [([], [3, 3, 4, 3]), (["Invoice"], [3, 4, 5, 6])]
)
def test_new_rows_get_baskets_of_their_own(left_out, expected, min_per_user):
    first = rs.read(SHOP, **OPTIONS | {"min_per_user": min_per_user})
    later = SHOP.assign(Thing=list("defg"), Shopper="x", Invoice=[1, 1, 2, 1])
    data = appended(first, later.drop(columns=left_out), {})
    old = data.events.basket[:3], (first.pruned if min_per_user else first).dislikes.basket
    new = data.events.basket[3:], data.dislikes.basket[-1:]
    assert groups(*old, *new) == [0, 0, 1, 2, *expected]
    assert data.events.basket.dtype == np.int32


def test_baskets_are_saved_and_cannot_be_added_later(tmp_path):
    rs.fit(rs.Popular(), FULL).save(tmp_path)
    data = rs.load(tmp_path).update(SHOP[:2].assign(Thing=["d", "e"])).data
    assert groups(data.events.basket) == [0, 0, 1, 2, 2]
    with pytest.raises(rs.SettingError, match="no baskets"):
        appended(PLAIN, {"user": [1], "item": ["c"], "order": [1]}, {"basket_col": "order"})


@pytest.mark.parametrize("like", [PLAIN, FULL])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_items_alone_are_one_history(like, convert):
    users, data = read_histories(convert({"item": ["b", "new", "b"]}), like)
    assert (users, rows(data)) == (None, [(0, "b"), (0, "new"), (0, "b")])
    assert data.events.time is data.events.weight is data.events.basket is None


@pytest.mark.parametrize("like", [PLAIN, FULL])
def test_columns_named_by_their_roles(like):
    frame = pd.DataFrame(
        {
            "user": [9, 3, 9, 5, 9, 4],
            "item": list("abcdef"),
            "time": pd.to_datetime([60, 120, None, 180, 240, 300], unit="s"),
            "weight": [2, -1, 1, 0, np.nan, 3],
            "basket": ["p", "p", "p", "q", None, "p"],
        }
    )
    users, data = read_histories(frame, like)
    assert users == [9, 3, 5, 4]
    assert (rows(data), rows(data, True)) == ([(9, "a"), (9, "c"), (9, "e"), (4, "f")], [(3, "b")])
    np.testing.assert_array_equal(data.events.time, [60, np.nan, 240, 300])
    np.testing.assert_array_equal(data.events.weight, [2, 1, np.nan, 3])
    assert groups(data.events.basket) == [0, 0, 1, 2]
    assert data.report.dropped["with a weight of zero"] == 1


def test_columns_named_as_in_the_first_file():
    frame = SHOP.assign(When="01/02/2024", Stars=[5, 6, 9, 9], Country=["UK", "UK", "UK", "US"])
    users, data = read_histories(frame.assign(Qty=[1, 1, -1, 1]), FULL)
    assert (users, rows(data), rows(data, True)) == (["x", "y"], [("x", "b")], [("x", "a")])
    assert data.events.time.tolist() == [pd.Timestamp("2024-02-01").timestamp()]
    assert data.events.weight.tolist() == [5]
    assert len(read_histories(SHOP.assign(Did="refund"), FULL)[1]) == 0


def test_a_session_is_the_user_where_there_is_no_other():
    frame = pd.DataFrame({"session": ["s", "007"], "item": "a"})
    assert read_histories(frame, FULL)[0] == ["s", "007"]
    assert read_histories(frame.assign(user=7), FULL)[0] == [7]


def test_only_the_logs_scale_makes_a_rating_a_dislike():
    frame = pd.DataFrame({"user": 1, "item": ["a", "b"], "rating": [4, 5]})
    users, data = read_histories(frame, FULL)
    assert (users, len(data), rows(data, True)) == ([1], 0, [(1, "a"), (1, "b")])
    assert len(read_histories(frame.assign(rating=1), PLAIN)[1]) == 2


@pytest.mark.parametrize(
    ("frame", "users"),
    [
        (SHOP[:0], []),
        (pd.DataFrame(columns=["user", "item", "time", "weight", "rating", "basket"]), []),
        (pl.DataFrame({"item": []}), None),
        (pa.table({"user": [1], "item": ["a"], "time": [1]})[:0], []),
    ],
)
def test_no_rows_are_no_error(frame, users):
    found, data = read_histories(frame, FULL)
    assert (found, len(data)) == (users, 0)


@pytest.mark.parametrize(
    ("frame", "message"),
    [({"what": ["a"]}, "no item column"), ({"item": ["a"], "weight": [np.inf]}, "weights")],
)
def test_what_cannot_be_a_history(frame, message):
    with pytest.raises(rs.DataError, match=message):
        read_histories(frame, PLAIN)


def test_a_column_that_the_log_ignored_is_ignored():
    frame = {"user": [1], "item": ["a"], "time": [45]}
    assert read_histories(frame, rs.read(frame, time_col="none"))[1].events.time is None
