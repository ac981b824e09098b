import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

import recsmith as rs
from recsmith.runtime import memory


@pytest.fixture(scope="module")
def shop(log):
    numbers = np.arange(60)
    items = pd.DataFrame(
        {
            "item": [f"i{n}" for n in numbers],
            "name": [f"Thing {n}" for n in numbers],
            "stock": numbers % 3,
            "tags": np.where(numbers < 9, "toys|new", "toys"),
        }
    )
    return rs.fit(rs.EASE(l2=20), rs.read(log, items=items))


def numbers(lists):
    return lists["item"].str[1:].astype(int)


def test_the_frame(shop):
    lists = shop.recommend(k=2)
    assert list(lists) == ["user", "item", "rank", "score", "title", "fallback"]
    assert lists["rank"].tolist() == [1, 2] * 240
    assert (lists["title"] == "Thing " + lists["item"].str[1:]).all()
    assert_frame_equal(lists, pd.DataFrame({name: lists[name].to_numpy() for name in lists}))
    lists.loc[0, "score"], lists.columns.name = 5, "changed"
    assert shop.recommend("u1").columns.name is None
    assert shop.recommend([]).empty


def test_users_come_in_natural_order():
    frame = pd.DataFrame({"user": ["10", "2", "b", "a"], "item": list("wxyz")})
    assert rs.fit("popular", frame).recommend(k=1)["user"].tolist() == ["2", "10", "a", "b"]


def test_strangers_do_not_change_the_ids_beside_them():
    recommender = rs.fit("popular", {"user": [2**60 + 1, 5], "item": [1, 2]})
    assert recommender.recommend([None, str(2**60 + 1)], k=1)["user"].tolist() == [None, 2**60 + 1]


def test_a_history_scores_like_its_user_and_adds_to_theirs(shop, log):
    own = log.loc[log["user"] == "u1", "item"].tolist()
    assert_frame_equal(shop.recommend(histories={"u1": own}), shop.recommend("u1"))
    assert_frame_equal(
        shop.recommend(["u1"], [["i2", own[0]]]), shop.recommend(histories={"u1": [*own, "i2"]})
    )


def test_unknown_items_are_skipped_and_reported(shop, caplog):
    lists = shop.recommend(histories=[["i1", "what"]])
    assert_frame_equal(lists, shop.recommend(histories=[["i1"]]))
    assert lists.attrs["unknown_items"] == ["what"]
    assert "'what'" in caplog.text


def test_the_fallback_is_what_sells_now():
    old = pd.DataFrame({"user": range(50), "item": "old", "time": 1.7e9})
    new = pd.DataFrame({"user": range(10), "item": "new", "time": 1.8e9})
    assert rs.fit("ease", pd.concat([old, new])).recommend(["stranger"])["item"].tolist() == [
        "new",
        "old",
    ]


def test_a_user_with_only_low_ratings_gets_the_fallback_without_them():
    frame = pd.DataFrame({"user": [1, 2, 2, 3], "item": list("aaba"), "rating": [5, 5, 4, 1]})
    assert rs.fit("ease", frame).recommend([3])[["item", "fallback"]].to_numpy().tolist() == [
        ["b", True]
    ]


def test_filter_by_attribute(shop):
    found = numbers(shop.recommend(["u1", "stranger"], k=50, where=["stock>0", "tags~new"]))
    assert set(found) == {1, 2, 4, 5, 7, 8}
    with pytest.raises(rs.DataError, match="no column 'colour'"):
        shop.recommend(where="colour=red")


@pytest.mark.parametrize(
    "kind",
    [
        list,
        set,
        np.array,
        pd.Series,
        lambda ids: pd.DataFrame({"sku": ids}),
        lambda ids: pl.DataFrame({"item": ids}),
    ],
)
def test_a_list_can_be_given_in_any_form(shop, kind):
    assert set(shop.recommend(["stranger"], allow=kind(["i1", "i2", "gone"]))["item"]) == {
        "i1",
        "i2",
    }


def test_an_empty_allow_list_allows_nothing(shop):
    assert shop.recommend(allow=[]).empty
    assert shop.recommend(["u1", "u2"], allow={"u1": ["i0", "i2"]})["user"].unique().tolist() == [
        "u1"
    ]


def test_candidates_are_all_ranked_for_the_users_who_have_them(shop):
    wanted = pd.DataFrame(
        {
            "user": ["u0"] * 15 + ["stranger"] * 2,
            "item": [f"i{4 * n + 1}" for n in range(15)] + ["i1", "gone"],
        }
    )
    lists = shop.recommend(candidates=wanted, repeats=True)
    assert lists["user"].value_counts().to_dict() == {"u0": 15, "stranger": 1}
    assert lists.attrs["unknown_items"] == ["gone"]


def test_repeats_are_remembered_and_can_be_overridden(log, tmp_path):
    rs.fit("buy-again", log, repeats=True).save(tmp_path / "model")
    loaded = rs.load(tmp_path / "model")
    assert len(loaded.recommend(k=1).merge(log.drop_duplicates(["user", "item"]))) == 240
    assert loaded.recommend(k=1, repeats=False).merge(log).empty


@pytest.mark.parametrize(
    "arguments",
    [
        {"k": 0},
        {"histories": ["i1", "i2"]},
        {"users": ["u1", "u2"], "histories": [["i1"]]},
        {"where": "stock"},
        {"threads": 0},
    ],
)
def test_bad_arguments(shop, arguments):
    with pytest.raises(rs.SettingError):
        shop.recommend(**arguments)


def test_similar_to_an_unknown_item_is_an_error(shop):
    with pytest.raises(rs.DataError, match="'what'"):
        shop.similar(["i1", "what"])


def test_ranking_a_few_candidates_for_everyone_needs_no_room_for_the_catalogue(monkeypatch):
    recommender = rs.fit("popular", {"user": range(5000), "item": range(5000)})
    monkeypatch.setattr(memory, "available_bytes", lambda: 0)
    assert len(recommender.recommend(candidates=[1, 2], repeats=True)) == 10_000


@pytest.mark.parametrize("columns", [["item"], ["item", "title", "tag", "added"]])
def test_a_parquet_items_table_survives_saving(columns, log, tmp_path):
    items = pd.DataFrame(
        {
            "item": ["i1", "i2"],
            "title": ["One", None],
            "tag": ["a", "b"],
            "added": pd.to_datetime(["2020-01-01", "2024-01-01"]),
        }
    )
    items[columns].to_parquet(tmp_path / "items.parquet", row_group_size=1)
    rs.fit("popular", rs.read(log, items=tmp_path / "items.parquet")).save(tmp_path / "model")
    where = ["tag=a|b", "added<2022-01-01"] if "tag" in columns else None
    lists = rs.load(tmp_path / "model").recommend(["stranger"], allow=["i1", "i2"], where=where)
    assert set(lists["item"]) == ({"i1"} if where else {"i1", "i2"})
