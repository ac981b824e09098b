"""Items and users of which only features are known."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from samples import GROUPS, planted_items, quick

import recsmith as rs
from recsmith.runtime.executor import SERIAL
from recsmith.runtime.options import Run

BLEND = rs.Blend(members=[rs.EASE(l2=20), quick(rs.ContentKNN)], weights=[1, 1])
placers = pytest.mark.parametrize(
    "model",
    [rs.ContentKNN(neighbours=30), quick(rs.TwoTower), quick(rs.SequenceTower), BLEND],
    ids=lambda m: m.name,
)
NEW = [f"i{n}" for n in range(60, 68)]


def all_in_own_group(lists):
    user, item = (lists[column].str[1:].astype(int) for column in ("user", "item"))
    return len(lists) and (user % GROUPS == item % GROUPS).mean() > 0.9


@pytest.fixture(scope="module")
def described(log):
    return rs.read(log, items=planted_items())


def test_cold_items_are_wholly_unseen_and_ranked_among_themselves(described, caplog):
    split = rs.split.cold_items(described, items=["i0", "i1", "i2", "i3"])
    assert (split.train.items.locate(split.test.items) < 0).all()
    assert len(split.train) + len(split.test) == len(described)
    content = rs.evaluate(rs.ContentKNN, split, k=1).metrics
    assert (content["precision@1"] > 0.9, content["coverage@1"]) == (True, 1)
    assert rs.evaluate(rs.EASE, split, k=1).metrics["precision@1"] < 0.45
    assert "ease cannot place new items" in caplog.text
    assert rs.split.given(split.train, split.test).validation.only is not None
    with pytest.raises(rs.DataError, match="--items"):
        rs.split.cold_items({"user": [1, 2], "item": [1, 2]})


def test_compare_on_cold_items_names_the_models_that_cannot(described):
    verdict = rs.compare(
        rs.split.cold_items(described), [quick(rs.TwoTower), "blend"], trials=1, k=3
    )
    assert verdict.winner in ("two-tower", "content-knn", "blend")
    assert "Cannot place" in verdict["ease"].reason
    assert "Cold" in verdict.html()
    assert verdict["blend"].tests or "No mix did better" in verdict["blend"].reason


@placers
def test_listed_items_that_nobody_has_had_are_candidates(log, model):
    data = rs.read(log, items=planted_items(68))
    assert all_in_own_group(rs.fit(model, data).recommend(allow=NEW, k=1).query("score > 0"))
    assert rs.fit(rs.EASE, data).recommend(allow=NEW).empty


@placers
def test_items_are_added_to_a_saved_model(described, model, tmp_path):
    rs.fit(model, described).save(tmp_path / "model")
    before = rs.load(tmp_path / "model")
    planted_items(68)[60:].to_csv(tmp_path / "new.csv", index=False)
    before.add_items(tmp_path / "new.csv").save(tmp_path / "model")
    after = rs.load(tmp_path / "model")
    assert all_in_own_group(after.recommend(allow=NEW, k=1).query("score > 0"))
    lists = after.recommend(histories=[["i61"]], k=3)
    assert lists["title"].str.startswith("dog").all()
    assert after.similar("i61", k=1)["title"].item().startswith("dog")
    assert len(before.items) == 60
    with pytest.raises(rs.DataError, match="'shelf'"):
        before.add_items({"item": ["x"], "colour": ["red"]})


def test_adding_to_content_knn_equals_fitting_with_them(log):
    table = planted_items(68)[["item"]].assign(v=[[n % 7 / 1, n % 5 / 1, n / 9] for n in range(68)])
    whole = rs.fit(rs.ContentKNN(neighbours=5), rs.read(log, items=table)).ranker.scorer
    features, encoded = whole.features, whole.encoded
    data = rs.read(log, items=table)
    part = type(whole).of(features, encoded.take(range(60)), 5, SERIAL)
    new = data.widened(True, False).items.subset(list(range(60, 68)))
    assert part.with_items(data.catalogue, new, Run()).weights.to_dense() == pytest.approx(
        whole.weights.to_dense(), abs=1e-6
    )


def test_an_unseen_category_and_a_missing_column_are_gaps(described):
    fitted = rs.fit(quick(rs.TwoTower), described)
    added = fitted.add_items(
        {"item": ["new"], "title": ["dog collar xyzzy"], "shelf": ["never seen"]}
    )
    assert added.similar("new", k=3)["title"].str.startswith("dog").all()


def test_an_item_known_only_as_disliked_is_still_never_recommended(log):
    rated = pd.concat(
        [
            log.assign(rating=5),
            pd.DataFrame([("u1", "i61", 1_700_000_000, 1)], columns=[*log, "rating"]),
        ]
    )
    listed = rs.fit(rs.ContentKNN, rs.read(rated, items=planted_items(68)))
    added = rs.fit(rs.ContentKNN, rs.read(rated, items=planted_items())).add_items(
        planted_items(68)
    )
    for fitted in (listed, added):
        assert fitted.recommend(["u1", "u5"], allow=["i61"])["user"].tolist() == ["u5"]


def test_new_users_are_placed_by_their_features(log):
    people = pd.DataFrame({"user": [f"u{n}" for n in range(260)], "club": list("wxyz") * 65})
    fitted = rs.fit(quick(rs.TwoTower), rs.read(log, users=people[:250]))
    assert fitted.recommend(["u255"])["fallback"].all()
    lists = fitted.add_users(people[250:]).recommend(people["user"][240:], k=3)
    assert all_in_own_group(lists)
    assert not lists["fallback"].any()
    assert (
        fitted.add_users({"user": ["x"], "club": ["unheard of"]}).recommend("x")["fallback"].all()
    )


def test_a_model_that_cannot_place_new_users_says_so(described, caplog):
    fitted = rs.fit(rs.EASE, described)
    assert_frame_equal(fitted.add_items(planted_items(68)).recommend(), fitted.recommend())
    assert fitted.add_users({"user": ["x"], "club": ["w"]}).recommend("x")["fallback"].all()
    assert caplog.text.count("ease cannot place") == 1


def test_a_logs_own_titles_tell_no_model_of_test_items(log):
    split = rs.split.by_time(log.assign(title="Thing " + log["item"]))
    assert not rs.ContentKNN.suits(split, False)
