"""next-item, graph-filter, buy-again and the after-fit adjustments, against float64 formulas."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from samples import fit_any, matrix_of, quick, random_log, scores_of, shop_log, weights_of

import recsmith as rs
from recsmith.data.history import Events, History
from recsmith.data.weighting import Weighting
from recsmith.kernels import eigen, transitions
from recsmith.runtime.executor import SERIAL

PLAIN = {"popularity_power": 0, "position_decay": 1, "own_bonus": 0}


@pytest.fixture(scope="module")
def baskets():
    return shop_log()[["user", "item", "step"]]


def by_position(rec, log):
    """The log with positions for IDs, and how many baskets of its user follow each row."""
    back = log.groupby("user")["step"].rank(method="dense", ascending=False).astype(int) - 1
    users, items = rec.users.find(list(log["user"])), rec.items.find(list(log["item"]))
    return log.assign(user=users, item=items, back=back)


def decayed(rec, log, decay, add):
    rows, x = by_position(rec, log), np.zeros(rec.data.shape)
    (np.add if add else np.maximum).at(x, (rows["user"], rows["item"]), decay ** rows["back"])
    return x


@pytest.mark.parametrize(
    "settings",
    [
        {"saturation": None, "row_power": 1, "reverse": 0.5, "second_hop": 0, "window": 2},
        {"saturation": 1, "row_power": 0, "reverse": 0, "second_hop": 0, "distance_power": 0.5},
        {"saturation": 10, "row_power": 0.5, "reverse": 0.2, "second_hop": 1.5},
    ],
)
def test_next_item_counts_pairs_across_baskets(baskets, settings):
    rec = rs.fit(model := rs.NextItem(**settings, **PLAIN), baskets)
    rows = by_position(rec, baskets)
    pairs = (
        rows.merge(rows, on="user").eval("d = back_x - back_y").query(f"0 < d <= {model.window}")
    )
    counts = np.zeros((len(rec.items),) * 2)
    np.add.at(counts, (pairs["item_x"], pairs["item_y"]), pairs["d"] ** -model.distance_power)
    counts += model.reverse * counts.T
    np.fill_diagonal(counts, 0)
    if t := model.saturation:
        counts = t * np.log1p(counts / t)
    w = counts / (np.bincount(rows["item"])[:, None] + 5.0) ** model.row_power
    w += model.second_hop * (w / w.sum(axis=1, keepdims=True)) @ w
    np.fill_diagonal(w, 0)
    assert_allclose(weights_of(rec), w, rtol=1e-4)


def test_next_item_follows_the_latest_item_of_a_history():
    walks = [(user, f"i{(user + at) % 30}", at) for user in range(90) for at in range(5)]
    rec = rs.fit("next-item", pd.DataFrame(walks, columns=["session", "item", "step"]))
    lists = rec.recommend(histories=[["i3", "i20"], ["i20", "i3"]], k=1)
    assert lists["item"].tolist() == ["i21", "i4"]
    assert rec.explain(None, "i21", history=["i3", "i20"])["item"][0] == "i20"


@pytest.mark.parametrize("factors", [7, 512])
def test_graph_filter_is_one_hop_plus_the_main_directions(factors):
    data = rs.read(random_log(300, 120, 3000, weights=True), weight_col="weight")
    a, b, g, x = 0.25, 0.4, 0.7, matrix_of(data)
    degrees = x.sum(axis=0)
    n = x / np.sqrt(x.sum(axis=1, keepdims=True) * degrees)
    w, v = (each[..., ::-1][..., :factors] for each in np.linalg.eigh(n.T @ n))
    filtered = n.T @ n + v * (a - g * w**2) @ v.T
    rec = rs.fit(rs.GraphFilter(factors=factors, low_pass=a, item_norm=b, sharpening=g), data)
    assert_allclose(scores_of(rec), x * degrees**-b @ filtered * degrees**b, atol=1e-4)


@pytest.mark.parametrize("users", [2000, 12])
def test_subspace_iteration_finds_the_leading_directions_even_with_few_users(users):
    rng = np.random.default_rng(0)
    x = rng.random((users, 800)) < np.where(
        np.arange(users)[:, None] % 4 == np.arange(800) % 4, 0.5, 0.01
    )
    values, vectors = eigen.leading_eigenvectors(rs.CSR.from_dense(x), 32, SERIAL)
    exact, directions = np.linalg.eigh(x.T.astype(float) @ x)
    assert len(values) == min(32, users)
    assert_allclose(values[:4], exact[:-5:-1], rtol=1e-4)
    assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-3)
    assert_allclose(np.linalg.svd(directions[:, -4:].T @ vectors[:, :4])[1], 1, atol=1e-4)


def test_buy_again_adds_popularity_to_counts_that_decay_by_baskets(baskets):
    rec = rs.fit(rs.BuyAgain(popularity=1.5, position_decay=0.8), baskets)
    rows = by_position(rec, baskets)
    sizes = rows.groupby(["user", "step"])["item"].transform("size")
    sales = np.bincount(rows["item"], np.where(rows["back"] == 0, 1, 0.01) / sizes)
    expected = decayed(rec, baskets, 0.8, add=True) + 1.5 * sales / sales.max()
    assert_allclose(scores_of(rec), expected, rtol=1.1e-3)


@pytest.mark.parametrize("kind", [rs.EASE, rs.ItemKNN, rs.PureSVD, rs.GraphFilter])
def test_the_adjustments_change_scores_and_not_the_fit(kind, baskets):
    plain = rs.fit(quick(kind), baskets)
    model = replace(quick(kind), position_decay=0.7, own_bonus=0.5, popularity_power=-0.2)
    rec = rs.fit(model, baskets, repeats=True)
    scores = decayed(rec, baskets, 0.7, add=False) @ weights_of(plain)
    counts = decayed(rec, baskets, 0.7, add=True)
    unit = np.median((scores.max(axis=1) - scores.mean(axis=1)) / counts.max(axis=1))
    scores += 0.5 * unit * counts
    expected = scores * (rec.data.item_counts + 1.0) ** -0.2
    assert_allclose(scores_of(rec)[scores > 0], expected[scores > 0], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("kind", rs.MODELS.values(), ids=rs.MODELS)
def test_an_adjusted_model_lists_explains_and_saves_the_same_scores(kind, baskets, tmp_path):
    model = replace(quick(kind), position_decay=0.7, own_bonus=0.8, popularity_power=-0.1)
    model = replace(model, epochs=2) if "epochs" in model.settings else model
    rec = fit_any(model, baskets, repeats=True)
    lists, every = rec.recommend(k=5), scores_of(rec)
    rows = rec.users.find(lists["user"].unique())
    assert_allclose(lists["score"], -np.sort(-every[rows])[:, :5].ravel(), rtol=1e-3, atol=1e-5)
    first = lists.iloc[0]
    among = rec.recommend([first["user"]], candidates={first["user"]: [first["item"]]})
    why = rec.explain(first["user"], first["item"])
    assert [among["score"][0], why.attrs["score"]] == pytest.approx([first["score"]] * 2, rel=1e-3)
    if why.attrs["exact"] and not rec.ranker.scorer.logits:
        assert why["contribution"].sum() == pytest.approx(first["score"], rel=1e-3)
    rec.save(tmp_path)
    assert_frame_equal(rs.load(tmp_path).recommend(k=5), lists)


@pytest.mark.parametrize("kind", [rs.NextItem, rs.GraphFilter, rs.BuyAgain])
def test_an_update_equals_a_fit_on_all_the_events(kind, baskets):
    early, late = baskets.query("step < 3"), baskets.query("step >= 3")
    model = kind(position_decay=0.8)
    updated, whole = rs.fit(model, early).update(late), rs.fit(model, baskets)
    assert_allclose(scores_of(updated), scores_of(whole), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_baskets_are_counted_back_as_sorting_would(seed):
    rng = np.random.default_rng(seed)
    log = pd.DataFrame(
        rng.integers(0, [5, 9, 6, 3, 40], (400, 5)),
        columns=["user", "item", "time", "step", "basket"],
    )
    log = log.assign(basket=log["basket"] * 5 + log["user"])
    keys = [["time"], ["step"], ["time", "step"], ["basket"], ["time", "basket"]][seed]
    columns = {n: log[n].to_numpy(np.int32 if n == "basket" else float) for n in keys}
    history = History.of(
        Events(*(log[n].to_numpy(np.int32) for n in ("user", "item")), **columns), (5, 9)
    )
    if "basket" in keys:
        log = log.assign(time=log.groupby("basket")["time"].transform("max"))
    number = log.groupby(["user", *keys]).ngroup()
    expected = number.groupby(log["user"]).transform("max") - number
    assert history.baskets_back().tolist() == expected.to_numpy()[history.positions].tolist()


def test_compare_enters_next_item_only_where_there_is_order(baskets):
    ordered, unordered = (rs.split.auto(each) for each in (baskets, baskets[["user", "item"]]))
    assert rs.NextItem.suits(ordered, False) and not rs.NextItem.suits(unordered, False)
    assert rs.NextItem.simple and rs.GraphFilter.simple


@pytest.mark.parametrize("kind", [rs.NextItem, rs.ItemKNN, rs.RP3Beta])
def test_the_bonus_brings_no_blocked_item_into_a_short_list(kind):
    walks = [(user, f"i{(user + at) % 900}", at) for user in range(900) for at in range(3)]
    rec = rs.fit(kind(own_bonus=1), pd.DataFrame(walks, columns=["user", "item", "step"]))
    assert rec.recommend([0], allow=["i0", "i1", "i3"])["item"].tolist() == ["i3"]
    assert len(rec.recommend([0], k=900)) == 897
    assert len(rec.recommend([0], k=900, repeats=True, exclude={0: ["i1"]})) == 899


def test_decayed_repeats_add_up_alike_in_any_order_of_rows():
    log = random_log(20, 6, 100).sample(3000, replace=True, random_state=0)
    log = log.assign(step=np.random.default_rng(0).integers(200, size=len(log)))
    model = rs.BuyAgain(position_decay=0.9)
    assert np.array_equal(*(scores_of(rs.fit(model, each)) for each in (log, log[::-1])))


def test_next_item_lists_the_nearby_baskets_of_few_items_at_once(baskets, monkeypatch):
    whole, sizes, nearby = weights_of(rs.fit("next-item", baskets)), [], transitions._nearby_baskets
    monkeypatch.setattr(transitions, "NEARBY_PER_TASK", 2000)
    monkeypatch.setattr(
        transitions, "_nearby_baskets", lambda *a: sizes.append(a[0].n_rows) or nearby(*a)
    )
    assert np.array_equal(weights_of(rs.fit("next-item", baskets)), whole)
    assert max(sizes) <= 3


@pytest.mark.parametrize("saturation", [1e-40, 1e300])
def test_a_saturation_that_float32_cannot_hold_is_refused(saturation):
    with pytest.raises(rs.SettingError, match="saturation"):
        rs.NextItem(saturation=saturation)


def test_the_bonus_of_a_model_of_ratings_decays_with_time():
    data = rs.read(shop_log())
    history = data.histories(data.users, data.items)
    plain, rated = (Weighting(30, ratings=r, own_bonus=1).fitted(data) for r in (False, True))
    assert np.array_equal(plain.bonus(history).values, rated.bonus(history).values)


def test_a_list_in_place_of_an_item_is_refused(baskets):
    with pytest.raises(rs.DataError, match="not an ID"):
        rs.fit("next-item", baskets).recommend(["u1"], candidates=[["i1", "i2"]])
