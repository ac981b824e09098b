import pandas as pd
import pytest
from samples import events_of, pairs_of

import recsmith as rs

SPLITS = [rs.split.holdout, rs.split.by_user, rs.split.by_time, rs.split.leave_last]


@pytest.mark.parametrize("cut", SPLITS)
def test_each_event_is_on_one_side_and_validation_lies_within_training(cut, data):
    outer = cut(data)
    for split, whole in ((outer, data), (outer.validation, outer.train)):
        parts = [part for part in (split.train, split.test, split.revealed) if part is not None]
        assert sorted((event for part in parts for event in events_of(part)), key=str) == events_of(
            whole
        )


def test_holdout_keeps_a_pair_on_one_side_and_takes_a_share_of_each_user(data, log):
    split = rs.split.holdout(data, 0.3, seed=1)
    assert not pairs_of(split.train) & pairs_of(split.test)
    held = pd.Series([user for user, _ in pairs_of(split.test)]).value_counts()
    assert held.to_dict() == (log.groupby("user")["item"].nunique() * 3 // 10).clip(1).to_dict()
    assert pairs_of(rs.split.holdout(log[::-1], 0.3, seed=1).test) == pairs_of(split.test)
    assert pairs_of(rs.split.holdout(log, 0.3, seed=2).test) != pairs_of(split.test)


@pytest.mark.parametrize("cut", SPLITS[:2])
def test_random_splits_hold_out_low_ratings_too_and_keep_their_pairs_on_one_side(cut, log):
    split = cut(log.assign(rating=[1, 5] * (len(log) // 2) + [5] * (len(log) % 2)), 0.3)
    assert len(split.test.dislikes) > 0
    assert not pairs_of(split.test.rated) & pairs_of((split.revealed or split.train).rated)


def test_by_user_trains_on_none_of_the_test_users(data):
    split = rs.split.by_user(data, 0.25)
    assert len(split.test.users) == 60
    assert (split.train.users.locate(split.test.users) < 0).all()
    result = rs.evaluate(rs.EASE(l2=20), split, k=5)
    assert (result.users, result.cold_users) == (60, 0)
    assert result.metrics["ndcg@5"] > 2 * rs.evaluate(rs.Popular(), split, k=5).metrics["ndcg@5"]


def test_by_time_knows_nothing_from_its_start_on(log):
    rated = log.assign(
        rating=[1, 5, 5] * (len(log) // 3) + [5] * (len(log) % 3), time=log["time"] // 10**6 * 10**6
    )
    split = rs.split.by_time(rated, 0.2)
    for part in (split, split.validation):
        assert (
            max(part.train.events.time.max(), part.train.dislikes.time.max())
            < part.test.events.time.min()
        )
    assert (
        rs.split.by_time(log, at="2024-02-01").test.events.time.min()
        >= pd.Timestamp("2024-02-01").timestamp()
    )


def test_leave_last_goes_by_time_and_without_times_by_row():
    frame = pd.DataFrame(
        {"user": [1, 1, 1, 2, 2, 3], "item": list("abcdef"), "time": [3, 1, 2, 5, 5, 1]}
    )
    assert pairs_of(rs.split.leave_last(frame).test) == {("1", "a")}  # user 2 has one basket
    assert pairs_of(rs.split.leave_last(frame[["user", "item"]]).test) == {("1", "c"), ("2", "e")}


def test_given_validates_on_the_last_stretch_of_training_time(log):
    late = log["time"] > log["time"].quantile(0.8)
    split = rs.split.given(log[~late], log[late])
    assert split.validation.train.events.time.max() < split.validation.test.events.time.min()
    assert events_of(split.data) == events_of(rs.read(log))
    assert "at random" in rs.split.given(log[::2], log[1::2]).validation.protocol


def test_given_joins_ids_of_different_types():
    split = rs.split.given({"user": [1, 2], "item": [7, 8]}, {"user": ["1"], "item": ["x"]})
    assert pairs_of(split.data) == {("1", "7"), ("2", "8"), ("1", "x")}


def test_auto_goes_by_time_when_there_are_times(log):
    assert "events from" in rs.split.auto(log).protocol
    assert "at random" in rs.split.auto(log[["user", "item"]]).protocol
    assert "at random" in rs.split.auto(log.assign(time=5)).protocol


@pytest.mark.parametrize("cut", SPLITS)
def test_too_little_data_is_named(cut):
    with pytest.raises(rs.DataError, match="Too little data"):
        cut({"user": [1, 2], "item": [1, 2], "time": [5, 5]})


@pytest.mark.parametrize("column", ["time", "step", "unused"])
def test_leave_last_hides_the_low_ratings_that_came_later(column):
    ratings = {"early": 1, "a": 5, "b": 5, "late": 1}
    rows = [
        (u, item, rating, at) for u in "uv" for at, (item, rating) in enumerate(ratings.items())
    ]
    log = pd.DataFrame(rows, columns=["user", "item", "rating", column])
    split = rs.split.leave_last(log if column == "unused" else log[::-1])
    for part, low in ((split.train, "early"), (split.test, "late")):
        assert part.disliked_items.listed(part.dislikes.item) == [low, low]
