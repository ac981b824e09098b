"""Each model against a slow float64 version of its formula, on asymmetric data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import every_device, matrix_of, random_log, scores_of, weights_of
from scipy.optimize import nnls

import recsmith as rs
from recsmith.kernels import device_algebra, neighbourhoods, regressions
from recsmith.runtime import memory
from recsmith.scoring.linear import DenseWeights, FactoredWeights, SparseWeights

DAY = 86_400


def weighted(users, items, events, scale=1.0):
    frame = random_log(users, items, events, weights=True)
    return rs.read(frame.assign(weight=scale * frame["weight"]), weight_col="weight")


def ease(x, l2, dropout=0, item_norm=0, user_norm=0):
    users, items = (x != 0).sum(axis=1), (x != 0).sum(axis=0)
    ridge = l2 + dropout / (1 - dropout) * (x**2).sum(axis=0)
    p = np.linalg.inv(x.T @ (x * users[:, None] ** -float(user_norm)) + np.diag(ridge))
    s = -p / np.diag(p)
    np.fill_diagonal(s, 0)
    return items[:, None] ** float(item_norm) * s * items ** -float(item_norm)


def relative_error(ours, theirs):
    return np.abs(ours - theirs).max() / np.abs(theirs).max()


def strongest(similarity, k):
    return np.where(similarity >= np.sort(similarity, axis=1)[:, [-k]], similarity, 0)


NORMALISED = {"l2": 3, "dropout": 0.2, "item_norm": 0.15, "user_norm": 0.4}


@pytest.mark.parametrize("settings", [{"l2": 20}, NORMALISED, {"l2": 5, "item_norm": -0.2}])
@pytest.mark.parametrize(
    ("shape", "form"), [((900, 700, 15_000), DenseWeights), ((60, 400, 3000), FactoredWeights)]
)
def test_ease(settings, shape, form):
    data = rs.read(random_log(*shape))
    recommender = rs.fit(rs.EASE(**settings), data)
    assert isinstance(recommender.ranker.scorer, form)
    assert relative_error(weights_of(recommender), ease(matrix_of(data), **settings)) < 2e-5


@pytest.mark.parametrize(("l2", "scale"), [(1, 1), (0.01, 1), (1e-3, 1), (1, 100), (500, 3000)])
@pytest.mark.parametrize("shape", [(600, 200, 9000), (150, 200, 5000), (50, 200, 2000)])
@pytest.mark.parametrize("solver", ["exact", "sparse"])
def test_ease_stays_right_at_small_l2_and_large_weights(l2, scale, shape, solver):
    frame = random_log(*shape, weights=True)
    twins = frame[frame["item"] < 3].assign(
        item=lambda rows: rows["item"] + 1000
    )  # exactly collinear
    everyone = pd.DataFrame(
        {"user": -1, "item": pd.concat([frame, twins])["item"].unique(), "weight": 1.0}
    )
    frame = pd.concat([frame, twins, everyone])
    data = rs.read(frame.assign(weight=scale * frame["weight"]), weight_col="weight")
    ours = weights_of(rs.fit(rs.EASE(l2=l2, solver=solver, neighbours=1000), data))
    assert relative_error(ours, ease(matrix_of(data), l2)) < 5e-4


@every_device
@pytest.mark.parametrize(
    ("settings", "scale"), [({"l2": 20}, None), (NORMALISED, 1), ({"l2": 0.1}, 100)]
)
def test_ease_in_pytorch_agrees_and_saves_for_a_cpu(settings, scale, device, monkeypatch, tmp_path):
    data = weighted(1000, 1500, 20_000, scale) if scale else rs.read(random_log(1000, 1500, 20_000))
    monkeypatch.setattr(device_algebra, "PAIRS_AT_ONCE", 30_000)
    monkeypatch.setattr("recsmith.runtime.devices.resolve_device", lambda name: f"{device}:0")
    recommender = rs.fit(rs.EASE(**settings), data, device=device)
    assert f"on {device}" in recommender.note
    assert relative_error(weights_of(recommender), ease(matrix_of(data), **settings)) < 1e-4
    recommender.save(tmp_path)
    assert_allclose(
        rs.load(tmp_path).recommend()["score"],
        recommender.recommend()["score"],
        rtol=1e-3,
        atol=1e-4 * (scale or 1),
    )


def test_ease_refuses_what_even_float64_cannot_solve():
    with pytest.raises(rs.TrainingError, match="raise l2"):
        rs.fit(rs.EASE(l2=1e-9), weighted(150, 200, 5000, 1e6))


def test_sparse_ease_is_near_exact_on_clustered_data(monkeypatch):
    monkeypatch.setattr(regressions, "HEAD_USERS", 30)
    frame = random_log(3000, 40, 40_000)
    frame["item"] += 40 * (frame["user"] % 25)
    data = rs.read(frame)
    recommender = rs.fit(rs.EASE(**NORMALISED, solver="sparse", neighbours=80), data)
    assert isinstance(recommender.ranker.scorer, SparseWeights)
    assert relative_error(weights_of(recommender), ease(matrix_of(data), **NORMALISED)) < 1e-4


def test_auto_says_which_solver_it_took(monkeypatch):
    data = rs.read(random_log(8000, 6000, 40_000))
    assert "exact" in rs.fit(rs.EASE(), random_log(50, 40, 300)).note
    monkeypatch.setattr(memory, "available_bytes", lambda: 100_000_000)
    assert "sparse" in rs.fit(rs.EASE(neighbours=20), data).note
    with pytest.raises(rs.TooLargeError, match=r"needs 0.14 GB.*solver=sparse"):
        rs.fit(rs.EASE(solver="exact"), data)


def test_long_rows_are_cut_for_choosing_neighbours_only():
    heavy = pd.DataFrame({"user": -1, "item": range(30_000)})
    x = rs.read(pd.concat([random_log(500, 30_000, 5000), heavy])).pairs
    light = neighbourhoods.split_heavy_rows(x)
    assert (light.lengths**2).sum() <= neighbourhoods.PAIRS_PER_EVENT * len(x.indices)
    assert np.array_equal(light.column_counts(), x.column_counts())


@pytest.mark.parametrize("neighbours", [None, 1000])
@pytest.mark.parametrize(("l1", "l2"), [(0, 5), (2, 30), (40, 1)])
def test_slim(l1, l2, neighbours):
    data = weighted(300, 150, 6000)
    x = matrix_of(data)
    gram, expected = x.T @ x, np.zeros((x.shape[1],) * 2)
    for target in range(len(gram)):
        others = np.arange(len(gram)) != target
        factor = np.linalg.cholesky(gram[others][:, others] + l2 * np.eye(others.sum()))
        expected[others, target] = nnls(
            factor.T, np.linalg.solve(factor, gram[others, target] - l1)
        )[0]
    ours = weights_of(rs.fit(rs.SLIM(l1=l1, l2=l2, neighbours=neighbours), data))
    assert ours.min() == 0
    assert relative_error(ours, expected) < 3e-3


def similarities(rows, similarity="cosine", asymmetry=0.5, shrink=0, discount="none"):
    if discount == "bm25":
        rows = (
            rows
            * 2.2
            / (rows + 1.2 * (0.25 + 0.75 * rows.sum(1, keepdims=True) / rows.sum(1).mean()))
        )
    if discount != "none":
        rows = rows * np.log1p(len(rows) / (rows != 0).sum(axis=0))
    products = rows @ rows.T
    own, other = np.diag(products)[:, None], np.diag(products)[None]
    norm = (
        own + other - products
        if similarity == "jaccard"
        else own ** (1 - asymmetry) * other**asymmetry
    )
    return products / (norm + shrink) * (1 - np.eye(len(rows)))


MEASURES = [
    {},
    {"asymmetry": 0.2, "shrink": 7},
    {"similarity": "jaccard", "shrink": 2},
    {"discount": "tf-idf"},
    {"discount": "bm25"},
]


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("shape", [(200, 300, 4000), (700, 900, 2500)])
def test_knn(measure, shape):
    data = weighted(*shape)
    x = matrix_of(data)
    for kind, rows in ((rs.ItemKNN, x.T), (rs.UserKNN, x)):
        recommender = rs.fit(kind(neighbours=5, **measure), data)
        exact = similarities(rows, **measure)
        ordered = -np.sort(-exact, axis=1)
        clear = (ordered[:, 4] - ordered[:, 5] > 1e-5) | (
            ordered[:, 5] == 0
        )  # no tie for the last place
        assert clear.mean() > 0.8
        if kind is rs.ItemKNN:
            assert_allclose(weights_of(recommender)[clear], strongest(exact, 5)[clear], rtol=1e-4)
        else:
            assert_allclose(
                scores_of(recommender)[clear], (strongest(exact, 5) @ x)[clear], rtol=1e-4
            )


@pytest.mark.parametrize(("beta", "normalise"), [(0, False), (0.6, False), (0.3, True)])
def test_rp3beta(beta, normalise):
    data = weighted(200, 120, 3000)
    x = matrix_of(data)
    walk = (
        (x / x.sum(axis=0)).T ** 0.7
        @ (x / x.sum(axis=1, keepdims=True)) ** 0.7
        / x.sum(axis=0) ** beta
    )
    expected = strongest(walk * (1 - np.eye(len(walk))), 8)
    expected /= expected.sum(axis=1, keepdims=True) if normalise else 1
    model = rs.RP3Beta(neighbours=8, alpha=0.7, beta=beta, normalise=normalise)
    assert_allclose(weights_of(rs.fit(model, data)), expected, rtol=1e-4)


@pytest.mark.parametrize("shape", [(600, 400, 9000), (400, 700, 9000), (40, 70, 600)])
def test_pure_svd(shape):
    data = weighted(*shape)
    v = np.linalg.svd(matrix_of(data))[2][:6].T
    assert relative_error(weights_of(rs.fit(rs.PureSVD(factors=6), data)), v @ v.T) < 1e-4


@pytest.mark.parametrize("scaling", [0, 1])
def test_ials_ends_where_both_sides_solve_their_equations(scaling):
    data = weighted(120, 80, 2000)
    x, l2 = matrix_of(data), 2
    recommender = rs.fit(
        rs.IALS(factors=5, epochs=400, unobserved=0.2, l2=l2, scaling=scaling), data
    )
    scorer = recommender.ranker.scorer
    users, items = (each.astype(np.float64) for each in (scorer.encoder.known, scorer.item_vectors))

    mean = np.mean(np.concatenate([(x + 0.2).sum(axis=0), (x + 0.2).sum(axis=1)]) ** scaling)

    def solved(rows, others):
        ridges = l2 * (rows.sum(axis=1) + 0.2 * len(others)) ** scaling / mean
        return np.array([
            np.linalg.solve(others.T * (row + 0.2) @ others + ridge * np.eye(5), others.T @ row)
            for row, ridge in zip(rows, ridges, strict=True)
        ])  # fmt: skip

    assert relative_error(users, solved(x, items)) < 1e-3
    assert relative_error(items, solved(x.T, users)) < 1e-2
    assert relative_error(scores_of(recommender, x), users @ items.T) < 1e-5


@pytest.fixture
def shop():
    rows = [
        ("a", "tea", 0),
        ("a", "tea", 10),
        ("a", "jam", 20),
        ("b", "tea", 0),
        ("b", "egg", 19),
        ("c", "egg", 20),
        ("d", "tea", 5),
    ]
    frame = pd.DataFrame(rows, columns=["user", "item", "day"])
    return rs.read(frame.assign(time=1.7e9 + DAY * frame["day"]))


def scores(model, data, user):
    lists = rs.fit(model, data, repeats=True).recommend([user])
    return dict(zip(lists["item"], lists["score"], strict=True))


def test_popular_counts_users_with_decay_or_a_window(shop):
    assert scores(rs.Popular(), shop, "a") == {"tea": 3, "egg": 2, "jam": 1}
    decayed = {"tea": 0.5 + 0.25 + 0.5**1.5, "egg": 1 + 0.5**0.1, "jam": 1}
    assert scores(rs.Popular(half_life=10), shop, "a") == pytest.approx(decayed)
    assert list(scores(rs.Popular(days=7), shop, "a")) == ["egg", "jam", "tea"]


def test_trend_multiplies_scores_and_adds_to_logits(shop):
    factors = {"tea": (1 / 13) ** 0.5, "egg": (3 / 12) ** 0.5, "jam": (2 / 11) ** 0.5}
    plain, trended = (scores(rs.EASE(l2=1, trend=trend), shop, "a") for trend in (0, 0.5))
    assert trended == pytest.approx({item: plain[item] * factors[item] for item in plain}, rel=1e-5)
    plain, trended = (scores(rs.CDAE(epochs=2, trend=trend), shop, "a") for trend in (0, 0.5))
    assert trended == pytest.approx(
        {item: plain[item] + np.log(factors[item]) for item in plain}, abs=1e-5
    )


def test_buy_again_ranks_own_items_by_decayed_count_then_by_recent_popularity(shop):
    assert list(scores(rs.BuyAgain(), shop, "a")) == ["tea", "jam", "egg"]
    assert list(scores(rs.BuyAgain(half_life=5), shop, "a")) == ["jam", "tea", "egg"]
    assert list(scores(rs.BuyAgain(), shop, "b")) == ["egg", "tea", "jam"]


def test_blend_adds_its_members_at_unit_length_each_with_its_own_decay(data):
    members = rs.EASE(l2=10, half_life=20), rs.ItemKNN(trend=0.5)
    parts = [scores_of(rs.fit(member, data)) for member in members]
    expected = sum(
        w * part / np.linalg.norm(part, axis=1, keepdims=True)
        for w, part in zip((0.7, 0.3), parts, strict=True)
    )
    assert_allclose(
        scores_of(rs.fit(rs.Blend(members=members, weights=(0.7, 0.3)), data)), expected, atol=1e-6
    )


def test_time_settings_need_times():
    for model in (rs.EASE(half_life=3), rs.EASE(trend=1), rs.Popular(days=3)):
        with pytest.raises(rs.DataError, match="--time-col"):
            rs.fit(model, random_log(10, 10, 40))
