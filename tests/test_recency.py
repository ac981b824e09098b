"""What counts as now, and what trend does to scores."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import quick, scores_of

import recsmith as rs
from recsmith.data.timeline import DAY, Timeline

END = 1_700_000_000.0
TIMED = [
    rs.Popular(days=7),
    rs.Popular(half_life=7),
    rs.ItemKNN(trend=1.6, trend_days=21),
    rs.EASE(l2=50, half_life=30, trend=0.5),
]


@pytest.fixture(scope="module")
def shop():
    return rs.demo_shop(800)[0]


def lists_of(model, log):
    """Of some customers, and of a stranger, who gets the fallback."""
    users = [f"C{n:04}" for n in range(100, 200)] + ["stranger"]
    return set(rs.fit(model, log).recommend(users)[["user", "item"]].itertuples(index=False))


def with_rows_after(shop, days):
    late = shop["time"].max() + pd.to_timedelta(days, "D")
    return pd.concat([shop, shop.sample(len(days), random_state=0).assign(customer="x", time=late)])


@pytest.mark.parametrize("model", TIMED, ids=str)
@pytest.mark.parametrize(
    "days", [[27_000], [12], [-19_000], range(30, 9000, 400), [22] * 12], ids=lambda d: f"{d[0]}"
)
def test_stray_rows_and_a_pause_change_the_lists_little(shop, model, days):
    clean = lists_of(model, shop)
    assert len(clean & lists_of(model, with_rows_after(shop, days))) > 0.85 * len(clean)


def test_now_is_the_last_event_of_an_ordinary_log():
    for seed, size in enumerate([3, 10, 40, 300, 5000, 100_000] * 3):
        times = END - np.random.default_rng(seed).uniform(0, 200 * DAY, size)
        assert {Timeline(times).now(days) for days in (0, 3, 30, 720)} == {times.max()}


def test_now_crosses_a_pause_once_the_window_is_half_full_again():
    before = END - np.arange(0, 400 * DAY, DAY / 1000)
    timeline = Timeline(np.append(before, END + 30 * DAY + np.arange(0, 5 * DAY, DAY / 1000)))
    assert (timeline.now(21), timeline.now(7)) == (END, pytest.approx(END + 35 * DAY))


def test_a_trickle_of_events_is_a_quiet_spell_too():
    busy, trickle = END - np.arange(0, 400 * DAY, DAY / 1000), np.arange(0, 60 * DAY, DAY / 20)
    assert END <= Timeline(np.append(busy, END + trickle)).now(7) < END + DAY


@pytest.mark.parametrize(("n_events", "n_strays"), [(400, 1), (20_000, 800)])
def test_events_of_one_far_date_are_never_now(n_events, n_strays):
    times = np.append(np.linspace(END - 700 * DAY, END, n_events), np.full(n_strays, 4e9))
    assert {Timeline(times).now(days) for days in (0, 7, 365)} == {END}


def test_a_new_season_is_now_however_long_the_break():
    old, new = END - 200 * DAY - np.arange(90), END - np.arange(10)
    assert Timeline(np.append(old, new)).now(7) == END


@pytest.mark.parametrize("stray", [0, 4e9])
def test_a_stray_date_decides_no_split(log, stray):
    dated_once = log.assign(time=np.where(log.index == 5, stray, END))
    assert rs.split.auto(dated_once).recipe["split"] == "holdout"
    late = log["time"] > log["time"].quantile(0.8)
    train = log[~late].assign(
        time=lambda rows: rows["time"].mask(rows.index == rows.index[0], stray)
    )
    split = rs.split.given(train, log[late])
    assert (split.in_order, split.validation.recipe["split"]) == (True, "by_time")


def test_a_stray_early_date_is_not_all_that_trains(log):
    days = np.where(log.index == 0, 0, END + DAY * (log.index % 20 == 1))
    assert len(rs.split.by_time(log.assign(time=days)).train) > 0.9 * len(log)


@pytest.mark.parametrize(
    "model", [rs.EASE(l2=5), rs.EASE(l2=5, solver="sparse"), rs.PureSVD(factors=8)], ids=str
)
def test_trend_never_lowers_a_trending_item(data, model):
    plain, trended = (rs.fit(type(model)(**model.settings | {"trend": t}), data) for t in (0, 1))
    before, after, factors = scores_of(plain)[0], scores_of(trended)[0], trended.ranker.trend[0]
    ahead = (before[:, None] > before) & (factors[:, None] > factors)
    assert (ahead & (before[:, None] < 0)).any()
    assert (after[:, None] > after)[ahead].all()
    lists = trended.recommend(trended.users.listed([0]), k=60, repeats=True)
    assert_allclose(lists["score"], np.sort(after)[::-1], rtol=1e-4, atol=1e-7)
    why = trended.explain(lists["user"][0], lists["item"].iloc[-1])
    assert why["contribution"].sum() == pytest.approx(after.min(), rel=1e-3)


@pytest.mark.parametrize("kind", [rs.IALS, rs.MultVAE, rs.TwoTower, rs.MF])
@pytest.mark.parametrize("trend", [0, 0.8])
def test_products_of_vectors_are_the_models_scores(data, kind, trend):
    fitted = rs.fit(kind(**quick(kind).settings | {"trend": trend}), data)
    (items, vectors), (_, users) = fitted.item_vectors(), fitted.user_vectors(["u1"])
    products = pd.Series(vectors @ users[0], items).nlargest(10)
    lists = fitted.recommend(["u1"], repeats=True)
    assert products.index.tolist() == lists["item"].tolist()
    assert_allclose(products, lists["score"], rtol=1e-3, atol=1e-5)
