"""Folding new rows into a fitted model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from samples import GROUPS, fit_any, planted_items, quick, random_log, scores_of

import recsmith as rs

LATER = 1_700_000_000 + 101 * 86_400
NEWS = pd.DataFrame(
    [
        ("u1", "i2", LATER),
        ("u1", "fresh", LATER),
        *(("newcomer", f"i{n}", LATER) for n in (3, 7, 11)),
    ],
    columns=["user", "item", "time"],
)


@pytest.mark.parametrize("kind", rs.MODELS.values(), ids=rs.MODELS)
def test_new_rows_take_effect_once(kind, log, tmp_path):
    fit_any(quick(kind), log).save(tmp_path / "model")
    updated = rs.load(tmp_path / "model").update(NEWS)
    lists = updated.recommend(["u1", "newcomer"], k=100)
    assert lists.merge(NEWS).empty
    assert lists["fallback"].any() == (kind is rs.BuyAgain)  # which has no new item to offer
    assert "fresh" in lists["item"].tolist()
    updated.save(tmp_path / "model")
    again = rs.load(tmp_path / "model")
    assert again.update(NEWS) is again is again.update(pd.concat([log, NEWS]))
    if kind not in (rs.Popular, rs.BuyAgain):
        lists = again.recommend(log["user"].unique(), k=3, exclude=["fresh"])
        user, item = (lists[column].str[1:].astype(int) for column in ("user", "item"))
        assert (user % GROUPS == item % GROUPS).mean() > 0.85


@pytest.mark.parametrize(
    "settings",
    [{}, {"dropout": 0.2, "item_norm": 0.2, "user_norm": 0.5}],
    ids=["plain", "normalised"],
)
@pytest.mark.parametrize("weights", [False, True])
def test_ease_equals_a_full_refit_after_many_updates(settings, weights):
    log = random_log(900, 300, 9000, weights=weights)
    reading = {"weight_col": "weight"} if weights else {}
    model = rs.EASE(l2=10, **settings)
    fitted = rs.fit(model, rs.read(log, **reading))
    for turn in range(8):
        news = random_log(1000, 330, 9, seed=turn + 1, weights=weights)
        fitted, log = fitted.update(news), pd.concat([log, news])
        assert "updated exactly" in fitted.note
    assert len(fitted.items) > 300
    np.testing.assert_allclose(
        scores_of(fitted), scores_of(rs.fit(model, rs.read(log, **reading))), atol=2e-5
    )


@pytest.mark.parametrize(
    "model",
    [rs.EASE(l2=20, half_life=20, trend=0.5), rs.BuyAgain(), rs.ItemKNN()],
    ids=lambda m: m.name,
)
def test_time_and_repeats_come_out_as_in_a_refit(log, model):
    early = log[log["time"] < log["time"].median()]
    late = log[log["time"] >= log["time"].quantile(0.4)]
    twice = pd.concat([late, late.tail(1)])  # the same row twice in one file is two events
    whole = rs.fit(model, pd.concat([log, late.tail(1)]), repeats=True)
    assert_frame_equal(
        rs.fit(model, early, repeats=True).update(twice).recommend(), whole.recommend(), rtol=1e-4
    )


@pytest.mark.parametrize(
    "kind", [rs.CDAE, rs.MultVAE, rs.ItemItem, rs.MF, rs.TwoTower, rs.SequenceTower]
)
def test_a_network_goes_on_from_its_weights(kind, log):
    fitted = rs.fit(quick(kind), rs.read(log, items=planted_items()))
    frozen = replace(
        fitted,
        settings=fitted.settings
        | {"learning_rate": 1e-9, "weight_decay": 0}
        | ({"user_decay": 0} if kind is rs.CDAE else {}),
    )
    updated = frozen.update(NEWS, epochs=1)
    ask = {"users": ["u2", "u3"], "exclude": ["fresh"]}
    assert_frame_equal(updated.recommend(**ask), fitted.recommend(**ask), rtol=1e-3)
    assert updated.settings["epochs"] == fitted.settings["epochs"]


def test_new_rows_are_read_as_the_first_were(log, tmp_path):
    first = log.rename(columns={"user": "who"}).assign(
        rating=np.resize([5, 4, 1], len(log))[log.groupby(["user", "item"]).ngroup()], shop="a"
    )
    fitted = rs.fit(rs.EASE, rs.read(first, user_col="who", where="shop=a", min_per_user=3))
    best = fitted.recommend("u1", k=2)["item"].tolist()
    rows = {"who": "u1", "item": best, "rating": [1, 1], "shop": ["a", "b"]}
    pd.DataFrame(rows).to_csv(tmp_path / "new.csv", index=False)
    updated = fitted.update(tmp_path / "new.csv")
    assert updated.recommend("u1", k=1)["item"].tolist() == best[1:]
    assert updated.update(tmp_path / "new.csv") is updated


def test_whole_number_ids_stay_so_when_more_come_as_text():
    fitted = rs.fit(rs.EASE, random_log(30, 20, 200)).update({"user": ["1"], "item": ["777"]})
    assert fitted.recommend()["item"].dtype == np.int64
    assert {"007", "7"} <= set(fitted.update({"user": [1], "item": ["007"]}).items.to_list())


def test_an_update_brings_its_titles_and_keeps_the_others(log):
    fitted = rs.fit(rs.EASE, rs.read(log, items=planted_items()))
    updated = fitted.update(NEWS, items={"item": ["fresh", "i0"], "title": ["New", "Renamed"]})
    titles = updated.recommend("nobody", k=100).set_index("item")["title"]
    assert titles[["fresh", "i0", "i1"]].tolist() == ["New", "Renamed", "dog lead collar no0"]
    assert "i0" in updated.recommend("nobody", k=100, where="shelf=a")["item"].tolist()


def test_rows_with_no_time_count_once_however_time_moves_on(log):
    bare = {"user": ["u1"], "item": ["fresh"]}
    later = rs.fit(rs.BuyAgain, log).update(bare).update(NEWS[2:])
    assert later.update(bare) is later


def test_a_saved_blend_trains_its_network_on_as_that_network_alone_would(log, tmp_path):
    network = quick(rs.CDAE)
    rs.fit(rs.Blend(members=[network], weights=[1]), log).save(tmp_path)
    member = rs.load(tmp_path).update(NEWS).ranker.scorer.members[0].scorer
    alone = rs.fit(network, log).update(NEWS).ranker.scorer
    np.testing.assert_allclose(member.item_vectors, alone.item_vectors, atol=1e-5)
