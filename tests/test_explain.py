"""Explanations, and lists reranked for variety."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from samples import fit_any, planted_items, quick

import recsmith as rs

LINEAR = {
    "ease",
    "slim",
    "next-item",
    "graph-filter",
    "item-knn",
    "rp3beta",
    "content-knn",
    "pure-svd",
    "linear-ae",
    "item-item",
}


def score(recommender, history, item):
    return recommender.recommend(histories=[history], candidates=[item])["score"].item()


@pytest.mark.parametrize("kind", rs.MODELS.values(), ids=rs.MODELS)
def test_a_contribution_is_what_the_score_loses_without_that_item(kind, log):
    model = quick(kind)
    changes = {"trend": 0.5, "position_decay": 1}  # with decay, a gap would move the earlier items
    model = kind(**model.settings | changes | ({"epochs": 5} if "epochs" in model.settings else {}))
    fitted, history = fit_any(model, log, repeats=True), ["i1", "i5", "i2"]
    found = fitted.explain(None, "i9", history)
    whole = score(fitted, history, "i9")
    assert found.attrs["score"] == pytest.approx(whole, rel=1e-3, abs=1e-6)
    assert found.attrs["exact"] == (kind.name in LINEAR)
    assert found["contribution"].is_monotonic_decreasing
    assert sorted(found["item"]) == ([] if kind is rs.MF else sorted(history))
    for item, contribution in zip(found["item"], found["contribution"], strict=True):
        rest = score(fitted, [each for each in history if each != item], "i9")
        if not found.attrs["exact"] or rest * whole >= 0:  # trend has another factor below 0
            assert contribution == pytest.approx(whole - rest, rel=1e-2, abs=1e-4)
    if kind.name in LINEAR - {"item-item"}:  # which has a bias too
        assert found["contribution"].sum() == pytest.approx(whole, rel=1e-4, abs=1e-6)


@pytest.fixture(scope="module")
def shop(log):
    items = planted_items().assign(tags=[f"all|t{n % 3}" if n % 2 else None for n in range(60)])
    return rs.fit(rs.EASE(l2=20, half_life=30), rs.read(log, items=items))


def test_reasons_are_the_top_of_the_explanation(shop):
    lists = shop.recommend(["u1", "nobody"], k=2, reasons=2)
    for row in lists.itertuples():
        found = shop.explain(row.user, row.item)
        assert row.reasons == found["item"][:2].tolist()
        assert (found.attrs["fallback"], found.attrs["score"]) == (
            row.fallback,
            pytest.approx(row.score),
        )
    with pytest.raises(rs.DataError, match="'what'"):
        shop.explain("u1", "what")


def test_a_cap_keeps_the_best_of_each_value_however_far_down(shop, monkeypatch):
    monkeypatch.setattr("recsmith.recommender.listing.MIN_POOL", 1)
    whole = shop.recommend(k=60).merge(planted_items()[["item", "shelf"]], how="left")
    expected = whole.groupby(["user", "shelf"]).head(1).groupby("user").head(4)
    assert shop.recommend(k=4, cap={"shelf": 1})["item"].tolist() == expected["item"].tolist()
    tagged = shop.recommend(["u1"], k=8, cap={"tags": 2})["item"].str[1:].astype(int) % 2
    assert (len(tagged), tagged.sum()) == (8, 2)


@pytest.mark.parametrize("model", [rs.EASE(l2=20), rs.PureSVD(factors=8)], ids=lambda m: m.name)
def test_diversity_keeps_the_first_item_and_spreads_the_rest(log, model):
    fitted = rs.fit(model, log)
    plain, varied = fitted.recommend(k=5), fitted.recommend(k=5, diversity=0.85)
    assert_frame_equal(plain[plain["rank"] == 1], varied[varied["rank"] == 1])
    groups = [
        (each["item"].str[1:].astype(int) % 4).groupby(each["user"]).nunique().mean()
        for each in (plain, varied)
    ]
    assert groups[1] > groups[0] + 1
    assert np.array_equal(
        fitted.recommend(k=2, diversity=0.85)["item"], varied[varied["rank"] <= 2]["item"]
    )
    with pytest.raises(rs.SettingError, match="diversity"):
        fitted.recommend(diversity=2)
