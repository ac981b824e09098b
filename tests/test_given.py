"""What was tested is what is shipped, and what the user gave counts."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from samples import planted_items, quick

import recsmith as rs
from recsmith.models import towers as two_tower
from recsmith.models.autoencoders import base as autoencoders
from recsmith.models.linear import slim, solvers
from recsmith.recommender import indexing


@pytest.fixture(scope="module")
def fitted(data):
    return rs.fit(rs.EASE(l2=20), data)


@pytest.mark.parametrize(
    ("model", "module", "limit", "value", "chosen"),
    [
        (rs.EASE(), solvers, "MAX_EXACT_OPERATIONS", 65**3, {"solver": "sparse"}),
        (rs.SLIM(), slim, "MAX_DENSE_ITEMS", 65, {"solver": "sparse"}),
        (rs.CDAE(epochs=1), autoencoders, "MAX_FULL_OUTPUT", 65, {"sampled": 1024}),
        (
            rs.SequenceTower(epochs=1, loss="auto"),
            two_tower,
            "MAX_FULL_OUTPUT",
            65,
            {"loss": "contrastive"},
        ),
    ],
    ids=["ease", "slim", "cdae", "sequence-tower"],
)
def test_choices_by_size_are_made_once_for_all_the_data(
    log, monkeypatch, model, module, limit, value, chosen
):
    monkeypatch.setattr(module, limit, value)
    late = log.nlargest(10, "time").assign(item=[f"new{n}" for n in range(10)])
    verdict = rs.compare(pd.concat([log, late]), [model], trials=1)
    assert len(verdict.split.train.items) < 65 < len(verdict.split.data.items)
    entry = verdict[model.name]
    assert entry.model.settings.items() >= chosen.items()
    assert entry.trials[0].model == entry.model


def test_a_winner_searches_exactly_as_in_its_test(data, monkeypatch):
    monkeypatch.setattr(indexing, "MAX_EXACT_BYTES", 0)
    assert rs.fit(rs.PureSVD(factors=4), data).index_recall is not None
    assert rs.compare(data, [rs.PureSVD(factors=4)], trials=1).recommender.index_recall is None


def test_on_macos_faiss_never_meets_pytorch(data, monkeypatch, caplog):
    monkeypatch.setattr(sys, "platform", "darwin")
    fitted = rs.fit(rs.PureSVD(factors=4), data, index=True)
    assert (fitted.index_recall, "another process" in caplog.text) == (None, True)


def test_a_setting_given_at_its_default_stays_fixed(data, tmp_path):
    def varied(model):
        trials = rs.tune(model, data, 8).trials
        return {name for name in ("l2", "dropout") if trials[name].nunique() > 1}

    assert varied(rs.EASE(l2=500)) == varied(replace(rs.EASE(l2=500), user_norm=0.1)) == {"dropout"}
    assert varied(replace(rs.EASE(), user_norm=0.1)) == {"l2", "dropout"}
    assert rs.EASE(l2=500) == rs.EASE()
    rs.fit(rs.EASE(l2=5), data).save(tmp_path)
    assert varied(rs.load(tmp_path).model) == {"dropout"}


@pytest.mark.parametrize("weights", [None, (0.9, 0.1)])
def test_a_blend_keeps_its_members_and_weights(data, weights):
    members = rs.RP3Beta(beta=0.1), rs.PureSVD(factors=3)
    blend = rs.compare(data, [rs.Blend(members=members, weights=weights)], trials=1, folds=1)[
        "blend"
    ]
    assert blend.model.members == members
    assert blend.model.weights == (weights or blend.model.weights)
    assert blend.metrics == rs.evaluate(blend.model, data).metrics


def test_a_dict_of_histories_goes_by_its_keys(fitted):
    expected = fitted.recommend(["u0", "u1", "u2"], [["i8"], ["i9"], []])
    assert_frame_equal(fitted.recommend(["u0", "u1", "u2"], {"u1": ["i9"], "u0": ["i8"]}), expected)
    grouped = pd.Series({"u1": ["i9"], "u0": ["i8"]})
    assert_frame_equal(fitted.recommend(["u0", "u1", "u2"], grouped), expected)
    assert_frame_equal(
        fitted.recommend("u0", exclude=grouped), fitted.recommend("u0", exclude=["i8"])
    )
    with pytest.raises(rs.SettingError, match="'u7', who is not among users"):
        fitted.recommend(["u0"], {"u7": ["i8"]})
    with pytest.raises(rs.SettingError, match="as histories"):
        fitted.recommend({"u0": ["i8"]})


def test_a_dict_of_items_has_weights_and_dislikes(fitted):
    lists = fitted.recommend(histories=[{"i0": 5, "i1": 2, "i4": -1, "i8": 0}, ["i1"] * 2], k=60)
    weights = fitted.item_item()
    first, second = (part.set_index("item")["score"] for _, part in lists.groupby("user"))
    assert set(weights.index) - set(first.index) == {"i0", "i1", "i4"}
    expected = 5 * weights.loc["i0"] + 2 * weights.loc["i1"]
    np.testing.assert_allclose(first, expected[first.index], atol=1e-6)
    np.testing.assert_allclose(second, weights.loc["i1"][second.index], atol=1e-6)
    alike = [pd.Series({"i0": 5, "i1": 2, "i4": -1}), dict.fromkeys(["i1"])]
    assert_frame_equal(fitted.recommend(histories=alike, k=60), lists)
    with pytest.raises(rs.DataError, match="'i0' has the value nan"):
        fitted.recommend(histories=[{"i0": np.nan}])


def test_a_dislike_replaces_a_stored_like(fitted, log):
    first, *rest = log.query("user == 'u1'")["item"].unique()
    lists = fitted.recommend(["u1"], [{first: -1}], repeats=True)
    expected = fitted.recommend(histories=[rest], exclude=[first], repeats=True)
    assert_frame_equal(lists.drop(columns="user"), expected.drop(columns="user"))


def test_where_the_log_has_ratings_the_values_are_ratings(log):
    rated = rs.read(log.assign(rating=np.resize([5, 4, 1], len(log))))
    fitted = rs.fit(rs.EASE, rated)
    expected = fitted.recommend(histories=[["i0"]], exclude=["i4"])
    assert_frame_equal(fitted.recommend(histories=[{"i0": 4, "i4": 2}]), expected)
    autorec = rs.fit(rs.Autoencoder(ratings=True, epochs=5), rated)
    bare, top, lower = autorec.user_vectors(histories=[["i0"], {"i0": 5}, {"i0": 2}]).values
    assert (np.allclose(bare, top), np.allclose(bare, lower)) == (True, False)


def test_an_item_that_nobody_likes_is_predicted_low(log):
    flop = log[["user", "time"]].drop_duplicates("user").assign(item="flop", rating=1)
    fitted = rs.fit(rs.Autoencoder(ratings=True, epochs=1), pd.concat([log.assign(rating=5), flop]))
    low, unknown = fitted.predict(["u1", "u1"], ["flop", "what"])["rating"]
    assert (low < 1.1, unknown > 4) == (True, True)


def test_buy_again_implies_repeats_and_without_them_is_a_marked_fallback(log, cli):
    log.to_csv("log.csv", index=False)
    assert cli("fit", "log.csv", "--model", "buy-again", "--out", "model").code == 0
    fitted = rs.load("model")
    own = fitted.recommend(["u1"], k=3)
    assert set(own["item"]) <= set(log.query("user == 'u1'")["item"])
    assert not own["fallback"].any()
    assert fitted.recommend(["u1"], repeats=False)["fallback"].all()
    assert "--repeats" in rs.compare(log, "ease,buy-again", trials=1)["buy-again"].reason


@pytest.mark.parametrize("repeats", [False, True])
def test_a_sequence_finds_its_epochs_where_every_last_event_is_a_repeat(repeats):
    rows = [(u, (u + s) % 9, at) for u in range(30) for at, s in enumerate([0, 1, 2, 1])]
    log = pd.DataFrame(rows, columns=["user", "item", "step"])
    model = replace(quick(rs.SequenceTower), epochs=None, batch_size=8)
    assert rs.fit(model, log, repeats=repeats).model.epochs >= 1


@pytest.mark.parametrize(
    "model",
    [
        rs.ContentKNN(neighbours=30),
        replace(quick(rs.TwoTower), item_input="features"),
        rs.Blend(members=[rs.Popular(), rs.ContentKNN()], weights=[0.01, 1]),
    ],
    ids=lambda model: model.name,
)
@pytest.mark.parametrize("heading", [str.lower, str.upper])
def test_a_changed_item_counts_at_once(log, model, heading):
    fitted = rs.fit(model, rs.read(log, items=planted_items()))
    as_dog = planted_items().loc[[1]].assign(item="i0").rename(columns=heading)
    changed = fitted.add_items(as_dog)
    assert not fitted.similar("i0", k=3)["title"].str.startswith("dog").any()
    assert changed.similar("i0", k=3)["title"].str.startswith("dog").all()
    assert changed.recommend("u2", where="shelf=b", allow=["i0"])["item"].tolist() == ["i0"]


def test_a_changed_row_keeps_what_its_id_has_learnt(log, tmp_path):
    people = pd.DataFrame({"user": [f"u{n}" for n in range(240)], "club": list("wxyz") * 60})
    model = replace(quick(rs.TwoTower), user_input="id,features", item_hidden=8)
    rs.fit(model, rs.read(log, items=planted_items(), users=people)).save(tmp_path)
    fitted = rs.load(tmp_path)
    moved = fitted.add_items({"item": ["i0"], "shelf": ["b"]})
    moved = moved.add_users({"user": ["u0"], "club": ["x"]})
    back = moved.add_items(planted_items()).add_users(people)
    for vectors in (rs.Recommender.item_vectors, rs.Recommender.user_vectors):
        differs = ~np.isclose(vectors(moved).values, vectors(fitted).values, atol=1e-5).all(axis=1)
        assert vectors(moved).ids[differs].tolist() in (["i0"], ["u0"])
        np.testing.assert_allclose(vectors(back).values, vectors(fitted).values, atol=1e-5)


@pytest.mark.parametrize("whole_log_again", [False, True])
def test_events_below_the_minimum_still_count_as_had(whole_log_again, tmp_path):
    rows = [(f"u{u}", item, 5) for u in range(9) for item in "abcd"]
    rows += [("light", "a", 5), ("light", "b", 1), ("u0", "rare", 5)]
    log = pd.DataFrame(rows, columns=["user", "item", "rating"])
    rs.fit(rs.EASE, rs.read(log, min_per_user=3, min_per_item=2)).save(tmp_path)
    fitted = rs.load(tmp_path)
    assert sorted(fitted.recommend(["light"])["item"]) == ["c", "d"]
    assert sorted(fitted.recommend(["light"], repeats=True)["item"]) == ["a", "c", "d"]
    assert len(fitted.recommend(histories={"light": []})) == 4
    news = pd.DataFrame([("light", "c", 5), ("u1", "rare", 5)], columns=log.columns)
    updated = fitted.update(pd.concat([log, news]) if whole_log_again else news)
    assert sorted(updated.recommend(["light"])["item"]) == ["d", "rare"]
    assert updated.recommend(["u0"]).empty
    assert len(updated.data) == len(rows) + 1


def test_conditions_go_by_tag_and_name_the_nearest_value(log):
    items = planted_items().assign(genres=["Action|Comedy", "Drama", "action", "Comedy"] * 15)
    fitted = rs.fit(rs.EASE, rs.read(log, items=items))
    kept = fitted.recommend("nobody", k=60, where="genres!=Action")["item"]
    assert set(items.set_index("item")["genres"][kept]) == {"Drama", "Comedy"}
    for _ in range(2):
        with pytest.raises(rs.DataError, match="the nearest value is 'Drama'"):
            fitted.recommend("nobody", where="genres!=Dramas")


def test_rows_with_no_time_take_none_from_a_stray_date(log):
    stray = log.assign(time=log["time"].mask(log.index == 0, 4_000_000_000))
    updated = rs.fit(rs.Popular, stray).update({"user": ["new"], "item": ["i1"]})
    assert updated.data.events.time[-1] == stray["time"][1:].max()
    assert updated.update({"user": ["u0"], "item": ["new"]}).data.events.time[-1] == 4_000_000_000
