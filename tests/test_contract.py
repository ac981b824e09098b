"""The rules that hold for every registered model."""

import typing
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from pandas.testing import assert_frame_equal
from samples import GROUPS, fit_any, planted_items, planted_log, quick, scores_of, with_features

import recsmith as rs
from recsmith.models.settings import settings_of
from recsmith.recommender.query import Query

every_model = pytest.mark.parametrize("kind", rs.MODELS.values(), ids=rs.MODELS)
IMPERSONAL = (rs.Popular, rs.BuyAgain)


@cache
def fitted(kind):
    return fit_any(quick(kind), planted_log())


def brief(kind):
    """For rules that do not need a model to be good."""
    model = quick(kind)
    return replace(model, epochs=3) if "epochs" in model.settings else model


def assert_same_lists(ours, theirs):
    """Rounding may differ between batch sizes, and swap items whose scores all but tie."""
    np.testing.assert_allclose(ours["score"], theirs["score"], rtol=2e-3, atol=1e-5)
    assert (ours["item"].to_numpy() == theirs["item"].to_numpy()).mean() > 0.97


@every_model
def test_learns_planted_structure(kind, log):
    lists = fitted(kind).recommend(k=3)
    if kind in IMPERSONAL:
        buyers = log.drop_duplicates(["user", "item"])["item"].value_counts()
        assert buyers[lists["item"]].mean() > 1.15 * buyers.mean()
        return
    user, item = (lists[column].str[1:].astype(int) for column in ("user", "item"))
    assert (user % GROUPS == item % GROUPS).mean() > 0.85


@every_model
def test_defaults_learn_on_a_small_log(kind, log):
    split = rs.split.holdout(with_features(kind, log))
    ours, popular = (
        rs.evaluate(model, split, k=5).metrics["ndcg@5"] for model in (kind, rs.Popular)
    )
    assert kind in IMPERSONAL or ours > 1.5 * popular


@every_model
def test_learns_for_a_history_it_has_never_seen(kind):
    lists = fitted(kind).recommend(
        histories=[["i1", "i5", "i9", "i13"], ["i2", "i6", "i10", "i14"]], k=3
    )
    assert lists["user"].tolist() == [0, 0, 0, 1, 1, 1]
    if kind is rs.MF:
        assert lists["fallback"].all()
    elif kind not in IMPERSONAL:
        assert not lists["fallback"].any()
        assert (lists["item"].str[1:].astype(int) % GROUPS == lists["user"] + 1).mean() > 0.8


@every_model
def test_batch_equals_single(kind):
    recommender = fitted(kind)
    users = [f"u{number}" for number in range(0, 240, 6)]
    singles = pd.concat([recommender.recommend([user], k=5) for user in users], ignore_index=True)
    assert_same_lists(recommender.recommend(users * 8, k=5).head(len(singles)), singles)


@every_model
def test_lists_are_the_scores_in_order(kind):
    recommender = fitted(kind)
    lists = recommender.recommend(k=7, repeats=True)
    rows = recommender.users.find(lists["user"].unique())
    best = -np.sort(-scores_of(recommender)[rows], axis=1)[:, :7]
    np.testing.assert_allclose(lists["score"], best.ravel(), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("kind", [*rs.MODELS.values(), "few users"], ids=[*rs.MODELS, "few users"])
def test_some_columns_of_the_scores_are_those_of_all(kind, log):
    few = log[log["user"].isin(["u1", "u2", "u3", "u4", "u5"])]
    recommender = rs.fit(rs.EASE(l2=3), few) if kind == "few users" else fitted(kind)
    request = recommender.ranker.prepared(Query(recommender, None, None).request)
    scorer, items = recommender.ranker.scorer, np.array([9, 0, 4], np.int32)
    np.testing.assert_allclose(
        scorer.scores_of(request, items), scorer.scores(request)[:, items], rtol=1e-3, atol=1e-5
    )


@every_model
def test_short_lists_have_no_padding_and_no_seen_item(kind, log):
    lists = fitted(kind).recommend(k=10**9)
    seen = log.drop_duplicates(["user", "item"])
    assert lists.merge(seen).empty
    assert len(lists) + len(seen) == log["user"].nunique() * log["item"].nunique()
    assert not lists.duplicated(["user", "item"]).any()
    assert np.isfinite(lists["score"]).all()
    for k in (2, 5):
        assert_frame_equal(
            fitted(kind).recommend(k=k), lists[lists["rank"] <= k].reset_index(drop=True)
        )


@every_model
def test_filters_change_no_score(kind):
    recommender, users = fitted(kind), ["u1", "u2"]
    some = [f"i{number}" for number in range(0, 60, 3)]
    whole = recommender.recommend(users, k=100).drop(columns="rank")
    inside = whole["item"].isin(some)
    for options, expected in [
        ({"allow": some}, whole[inside]),
        ({"exclude": some}, whole[~inside]),
        ({"candidates": some}, whole[inside]),
        ({"allow": dict.fromkeys(users, some)}, whole[inside]),
        ({"exclude": {"u1": some}}, whole[~inside | (whole["user"] == "u2")]),
    ]:
        lists = recommender.recommend(users, k=100, **options).drop(columns="rank")
        assert_frame_equal(lists, expected.reset_index(drop=True))


@every_model
def test_strangers_get_the_marked_fallback(kind):
    recommender = fitted(kind)
    lists = recommender.recommend(["nobody", "u1"], k=3, repeats=kind is rs.BuyAgain)
    assert lists["fallback"].tolist() == [True] * 3 + [False] * 3
    bare = recommender.recommend(histories=[[], ["no such item"]], k=3)
    assert bare["fallback"].all()
    assert bare["item"].tolist() == 2 * lists["item"].head(3).tolist()
    assert bare.attrs["unknown_items"] == ["no such item"]


@every_model
def test_save_and_load_change_nothing(kind, tmp_path):
    recommender = fitted(kind)
    recommender.save(tmp_path / "model")
    loaded = rs.load(tmp_path / "model")
    assert loaded.model == recommender.model
    for ask in (
        lambda r: r.recommend(),
        lambda r: r.recommend(histories=[["i1", "i2"], []]),
        lambda r: r.recommend(["u3"], [["i7"]]),
        lambda r: r.similar(["i1", "i2"]),
    ):
        assert_frame_equal(ask(loaded), ask(recommender), check_exact=True)


@every_model
def test_similar_items_are_of_the_same_group(kind):
    lists = fitted(kind).similar([f"i{number}" for number in range(20)], k=3)
    query, item = (lists[column].str[1:].astype(int) for column in ("query", "item"))
    assert (query != item).all()
    assert (query % GROUPS == item % GROUPS).mean() > 0.85


@every_model
def test_inputs_are_not_modified(kind, log):
    frame = log.copy()
    matrix = scipy.sparse.random_array((40, 30), density=0.3, format="csr", rng=0)
    before = matrix.copy()
    data = rs.read(frame)
    arrays = [data.events.user, data.events.item, data.events.time, *data.pairs[:3]]
    copies = [array.copy() for array in arrays]
    fit_any(brief(kind), data).recommend()
    fit_any(brief(kind), rs.read(matrix, weight_col="value")).recommend()
    assert_frame_equal(frame, log)
    assert np.array_equal(matrix.data, before.data)
    assert np.array_equal(matrix.indices, before.indices)
    assert all(map(np.array_equal, arrays, copies))


@every_model
def test_altering_test_rows_changes_no_weight(kind, log):
    start = int(log["time"].quantile(0.8))
    late = log["time"] >= start
    altered = log.assign(
        item=log["item"].mask(late, "new" + log["item"]), user=log["user"].mask(late, "u1")
    )
    first, second = (
        fit_any(brief(kind), rs.split.by_time(each, at=start).train) for each in (log, altered)
    )
    assert np.array_equal(scores_of(first), scores_of(second))


@every_model
def test_same_seed_gives_the_same_result_whatever_the_order_of_rows(kind, log):
    first, second = (
        fit_any(brief(kind), each, seed=3) for each in (log, log.sample(frac=1, random_state=1))
    )
    assert_frame_equal(first.recommend(), second.recommend(), check_exact=True)
    if brief(kind).stochastic:
        assert not np.array_equal(scores_of(first), scores_of(fit_any(brief(kind), log, seed=4)))


@every_model
def test_repeated_rows_are_one_pair(kind, log):
    if kind in (rs.BuyAgain, rs.NextItem) or kind().weighting.ordered:
        pytest.skip("a repeat tells it something")
    once = log[["user", "item"]].drop_duplicates()
    doubled = pd.concat([once, once.head(300)])
    assert np.array_equal(*(scores_of(fit_any(brief(kind), each)) for each in (once, doubled)))


@every_model
def test_an_item_rated_low_is_never_recommended(kind, log):
    rated = log.drop_duplicates(["user", "item"])
    rated = rated.assign(rating=np.random.default_rng(0).integers(1, 6, len(rated)))
    lists = fit_any(brief(kind), rated, repeats=True).recommend(k=100)
    assert lists.merge(rated)["rating"].min() == 4


@every_model
def test_ids_come_back_as_they_went_in(kind):
    users = ["007", "7", "NA", "1e3", "1000", " é "]
    frame = pd.DataFrame(
        [(u, 2**60 + (at + step) % 9) for at, u in enumerate(users) for step in range(4)],
        columns=["user", "item"],
    )
    recommender = fit_any(brief(kind), frame)
    lists = recommender.recommend(k=2)
    assert set(lists["user"]) == set(users)
    assert lists["item"].dtype == np.int64
    assert set(lists["item"]) <= set(frame["item"])
    assert_frame_equal(recommender.recommend([7]), recommender.recommend(["7"]))


@every_model
def test_a_user_who_has_everything_gets_an_empty_list(kind):
    frame = pd.DataFrame({"user": [1, 1, 1, 2, 2, 3], "item": [1, 2, 3, 1, 2, 3]})
    assert fit_any(brief(kind), frame).recommend()["user"].tolist() == [2, 3, 3]


@every_model
def test_a_size_beyond_the_data_is_capped_or_refused(kind, data):
    for name in {"neighbours", "factors", "hidden"} & set(settings_of(kind)):
        model = replace(brief(kind), **{name: 10**12}, **ALONGSIDE.get((kind, name), {}))
        with suppress(rs.TooLargeError):
            assert len(fit_any(model, data).recommend(["u1"])) == 10


@every_model
def test_answers_from_several_threads(kind):
    recommender = fitted(kind)
    with ThreadPoolExecutor(4) as pool:
        results = list(
            pool.map(lambda _: recommender.recommend(recommender.users.to_list() * 2), range(8))
        )
    for result in results:
        assert_same_lists(result, results[0])


SEQUENCE_SETTINGS = ("dropout", "sequence", "length", "layers", "heads")
# Settings that matter only beside another, or whose other value cannot be guessed.
ALONGSIDE = {
    "trend_days": {"trend": 0.5},
    **{
        (kind, "position_decay"): {"own_bonus": 1} for kind in (rs.Popular, rs.MF, rs.SequenceTower)
    },
    (rs.Blend, "candidates"): {"fusion": "ranks"},
    (rs.EASE, "neighbours"): {"solver": "sparse"},
    "solver": {"solver": "exact", "neighbours": 3},
    **{(rs.TwoTower, name): {"user_input": "sequence"} for name in SEQUENCE_SETTINGS},
    **{(rs.SequenceTower, name): {"user_input": "profile"} for name in ("half_life", "corruption")},
    **{(kind, "negatives"): {"loss": "bpr"} for kind in (rs.TwoTower, rs.SequenceTower)},
    (rs.TwoTower, "loss"): {"loss": "bpr"},
    (rs.SequenceTower, "position_decay"): {"user_input": "profile"},
}
OTHER_VALUE = {
    "half_life": 10,
    "days": 10,
    "neighbours": 3,
    "members": "ease,rp3beta",
    "weights": (0.123, 0.877),
    "solver": "sparse",
    "hidden": 9,
    "user_input": "id",
    "item_input": "profile",
    "user_hidden": 9,
    "item_hidden": 9,
    "length": 3,
    "heads": 1,
    "factors": 12,
    "sampled": 5,
    "candidates": 5,
    "labels": "holdout",
    "n_windows": 1,
    "trees": 1,
    "max_examples": 1,
    "depth": 1,
}


def other_value(setting, model):
    value = getattr(model, setting.name)
    if setting.name in OTHER_VALUE:
        return OTHER_VALUE[setting.name]
    if setting.name == "tied" and value is None:
        return "sequence" not in (model.user_input or "")
    if isinstance(value, bool):
        return not value
    if isinstance(value, str):
        return next(option for option in typing.get_args(setting.kind) if option != value)
    if setting.whole:
        return 5 if value is None else value // 2 + 3
    return 0.6 * value if value else 0.3


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        pytest.param(kind, n, id=f"{kind.name}-{n}")
        for kind in rs.MODELS.values()
        for n in settings_of(kind)
    ],
)
def test_every_setting_changes_something(kind, name, log):
    items = planted_items() if name == "id_dropout" else None
    data = rs.read(log.assign(rating=np.resize([4, 5], len(log))), items=items)
    model = replace(brief(kind), **ALONGSIDE.get((kind, name), ALONGSIDE.get(name, {})))
    changed = replace(model, **{name: other_value(settings_of(kind)[name], model)})
    assert not np.array_equal(*(scores_of(fit_any(each, data)) for each in (model, changed)))


@every_model
def test_bad_settings_are_refused_by_name(kind):
    with pytest.raises(rs.SettingError, match="did you mean 'half_life'"):
        kind(halflife=3)
    for name in settings_of(kind):
        for value in (float("nan"), -5, "nonsense"):
            with pytest.raises(rs.SettingError):
                kind(**{name: value})
