"""Stored users, visitors and frames of events are one thing."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from samples import quick

import recsmith as rs
from recsmith.data.history import Events, History
from recsmith.data.weighting import Weighting
from recsmith.kernels.csr import CSR
from recsmith.recommender.query import Query

DAY = 86_400


def random_events(rng, size, weighted):
    user, item = (
        rng.integers(4, size=size, dtype=np.int32),
        rng.integers(5, size=size, dtype=np.int32),
    )
    weight = rng.integers(1, 4, size).astype(np.float32) if weighted else None
    return Events(user, item, rng.integers(9, size=size) * float(DAY), weight)


@given(st.integers(0, 999), st.integers(0, 30), st.booleans(), st.booleans())
def test_a_matrix_follows_the_formula_however_the_events_arrived(seed, size, weighted, counts):
    rng = np.random.default_rng(seed)
    events, shape = random_events(rng, size, weighted), (4, 5)
    expected = np.zeros(shape)
    values = 0.5 ** (np.maximum(6 - events.time / DAY, 0) / 2) * (events.weight if weighted else 1)
    (np.add if weighted or counts else np.maximum).at(expected, (events.user, events.item), values)
    weighting, early = Weighting(2, counts, now=6 * DAY), rng.random(size) < 0.5
    appended = History.of(events.select(early), shape).appended(
        History.of_new(events.select(~early), shape)
    )
    for history in (History.of(events, shape), appended):
        np.testing.assert_allclose(weighting.weigh(history).to_dense(), expected, rtol=1e-6)
        part = weighting.weigh(history.take(np.array([3, -1, 0])).resized(4)).to_dense()
        np.testing.assert_allclose(part, expected[[3, 0, 0], :4] * [[1], [0], [1]], rtol=1e-6)


def test_baskets_are_given_or_else_share_a_time():
    user, item = np.array([[0, 0, 0, 0, 0, 1], [0, 1, 2, 3, 4, 0]], np.int32)
    time, basket = np.array([1, 2, 3, 3, np.nan, 3]), np.array([7, 7, -1, -1, -1, -1], np.int32)
    numbers = History.of(Events(user, item, time, basket=basket), (2, 5)).baskets()
    assert pd.factorize(numbers)[0].tolist() == [0, 0, 1, 1, 2, 3]


def test_a_click_counts_as_now_and_once_beside_stored_weights():
    log = {
        "user": list("uuuv"),
        "item": list("abbc"),
        "weight": [1, 2, 3, 1],
        "time": [0, 0, 0, DAY],
    }
    rec = rs.fit(rs.EASE(), rs.read(pd.DataFrame(log), weight_col="weight"))

    def row(history):
        request = rec.ranker.prepared(Query(rec, ["u"], [history]).request)
        return request.matrix.to_dense()[0, rec.items.find(list("abc"))].tolist()

    assert row(["b", "c", "c"]) == [1, 5, 1]
    assert row({"b": 2, "c": 4, "a": -1}) == [0, 7, 4]


@pytest.mark.parametrize(
    "model",
    [
        rs.EASE(l2=5, half_life=20),
        rs.BuyAgain(half_life=20),
        rs.Blend(members=[rs.EASE(half_life=5), rs.RP3Beta()], weights=[0.5, 0.5]),
        quick(rs.SequenceTower),
    ],
    ids=lambda model: model.name,
)
def test_a_frame_of_a_users_events_gives_that_users_list(model, log):
    log = log.assign(
        weight=np.resize([1, 3, 2], len(log)), rating=np.resize([5, 4, 5, 1], len(log))
    )
    data = rs.read(log, weight_col="weight")
    rec, users = rs.fit(model, data), ["u7", "u1", "u12"]
    events = data.to_frame().set_index("user").loc[users].reset_index()
    assert_frame_equal(rec.recommend(histories=events), rec.recommend(users), rtol=1e-4)


def test_a_frame_adds_to_the_users_that_it_names(data):
    rec = rs.fit(rs.EASE(l2=5), data)
    frame = pd.DataFrame({"user": ["u2", "u1", "u1"], "item": ["i3", "i4", "unknown"]})
    lists = rec.recommend(["u1", "u5", "u2"], frame)
    assert_frame_equal(lists, rec.recommend(["u1", "u5", "u2"], [["i4"], [], ["i3"]]))
    assert lists.attrs["unknown_items"] == ["unknown"]
    cart = frame[["item"]]
    assert_frame_equal(rec.recommend(histories=cart), rec.recommend(histories=[["i3", "i4"]]))
    assert_frame_equal(rec.recommend("u1", cart), rec.recommend("u1", [["i3", "i4"]]))
    with pytest.raises(rs.SettingError, match="not among users"):
        rec.recommend(["u1"], frame)


def test_to_frame_gives_back_what_was_read():
    frame = pd.DataFrame(
        {
            "user": [7, 7, 9],
            "item": ["007", "b", "007"],
            "time": pd.to_datetime(["2024-03-01 10:00:00.5"] * 3).as_unit("us"),
            "rating": np.array([5, 4, 1], np.float32),
        }
    )
    assert_frame_equal(rs.read(frame).to_frame(), frame)
    assert list(rs.read(frame[["user", "item"]]).to_frame()) == ["user", "item"]


@pytest.mark.parametrize("name", ["ease", "item-knn", "ials", "blend"])
@pytest.mark.parametrize("share", [0.01, 0.5])
def test_the_scores_of_pairs_are_those_of_the_whole_catalogue(name, share, data):
    rec = rs.fit(name, data)
    request = rec.ranker.prepared(Query(rec, None, None).request)
    wanted = np.random.default_rng(0).random(request.matrix.shape) < share
    found = rec.ranker.scorer.score_pairs(request, CSR.from_dense(wanted))
    np.testing.assert_allclose(found, rec.ranker.scorer.scores(request)[wanted], atol=1e-5)


def test_a_fresh_rating_replaces_the_stored_one_whether_that_was_high_or_low():
    log = pd.DataFrame({"user": list("uuvv"), "item": list("abab"), "rating": [5, 1, 4, 5]})
    rec = rs.fit(rs.Autoencoder(ratings=True, epochs=1), log)
    request = rec.ranker.prepared(Query(rec, ["u"], [{"a": 4, "b": 5}]).request)
    assert request.matrix.to_dense()[0, rec.items.find(["a", "b"])].tolist() == [4, 5]
    assert len(request.blocked.indices) == 0


def test_an_ensembles_half_life_holds_for_the_members_that_have_none(data):
    model = rs.Blend(members=[rs.EASE(), rs.ItemKNN(half_life=3)], weights=[1, 1], half_life=9)
    members = rs.fit(model, data).ranker.scorer.members
    assert [each.weighting.half_life for each in members] == [9, 3]


def test_an_older_rating_in_a_frame_does_not_undo_a_dislike():
    log = pd.DataFrame({"user": list("uuvv"), "item": list("abab"), "rating": [5, 1, 4, 5]})
    rec = rs.fit("popular", log.assign(time=pd.Timestamp("2024-01-01")), repeats=True)
    for year, listed in (("2023", {"a"}), ("2025", {"a", "b"})):
        frame = pd.DataFrame({"item": ["b"], "rating": 5, "time": pd.Timestamp(year)})
        assert set(rec.recommend("u", frame)["item"]) == listed


def test_a_frame_is_read_as_the_log_was(log):
    heavy = log.assign(weight=np.resize([9, 0.1], len(log)), rating=5)
    rec = rs.fit("ease", heavy)  # a weight counts only if it is named
    own = heavy[heavy["user"] == "u1"]
    assert_frame_equal(rec.recommend(histories=own), rec.recommend("u1"))
    assert_frame_equal(rec.explain(None, "i3", own), rec.explain("u1", "i3"))
    unrated = pd.DataFrame({"item": ["i1", "i3"], "rating": [None, 5]})
    assert_frame_equal(rec.recommend(histories=unrated), rec.recommend(histories=[["i1", "i3"]]))
    for users, histories in ("u1", unrated.assign(user=0)), (["u1", "u2"], unrated), (None, [own]):
        with pytest.raises(rs.SettingError):
            rec.recommend(users, histories)
