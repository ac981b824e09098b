import numpy as np
import pandas as pd
import pytest
from samples import pairs_of

import recsmith as rs
from recsmith.evaluation.statistics import paired_difference


def frame(**lists):
    return pd.DataFrame(
        [(user, item) for user, items in lists.items() for item in items], columns=["user", "item"]
    )


@pytest.mark.filterwarnings("ignore")
def test_metrics_agree_with_ranx(data):
    import ranx

    split = rs.split.holdout(data, 0.4)
    ours = rs.evaluate(rs.EASE(l2=20), split, k=[1, 6, 20]).per_user
    lists = rs.fit(rs.EASE(l2=20), split.train).recommend(ours.index, k=20)
    truth = {}
    for user, item in pairs_of(split.test):
        truth.setdefault(user, {})[item] = 1
    run = ranx.Run(
        {
            user: dict(zip(rows["item"], 1 / rows["rank"], strict=True))
            for user, rows in lists.groupby("user")
        }
    )
    names = [
        f"{name}@{k}"
        for name in ("ndcg", "precision", "recall", "hit_rate", "mrr", "map")
        for k in (1, 6, 20)
    ]
    ranx.evaluate(ranx.Qrels(truth), run, names)
    relevant = pd.Series({user: len(items) for user, items in truth.items()})
    for name in names:
        theirs = pd.Series(run.scores[name])
        if name.startswith("map"):  # ranx divides by all the relevant items
            theirs *= relevant / relevant.clip(upper=int(name[4:]))
        np.testing.assert_allclose(ours[name], theirs[ours.index], err_msg=name)


def test_metrics_by_hand():
    split = rs.split.given(frame(u="a", v="ab", w="acd", x="a"), frame(u="bcz", v="c", new="a"))
    result = rs.evaluate_lists(frame(u="db", v="cd", new="ab"), split, k=2)
    second = 1 / np.log2(3)
    assert result.metrics == pytest.approx(
        {
            "ndcg@2": (second / (1 + second) + 1) / 2,
            "recall@2": (1 / 3 + 1) / 2,  # z, which training never saw, is still in the truth
            "capped_recall@2": (1 / 2 + 1) / 2,
            "precision@2": 1 / 2,
            "hit_rate@2": 1,
            "mrr@2": (1 / 2 + 1) / 2,
            "map@2": (1 / 4 + 1) / 2,
            "coverage@2": 3 / 4,
            "gini_diversity@2": 1 - 6 / 16,
            "novelty@2": 2,
        }
    )
    assert (result.users, result.cold_users, result.cold_metrics["ndcg@2"]) == (2, 1, 1)
    assert result.per_user["mrr@2"].to_dict() == {"u": 0.5, "v": 1}


def test_lists_from_elsewhere_gain_nothing_by_repeating_or_leaving_out():
    split = rs.split.given(frame(u="a", v="bc"), frame(u="bc", v="a"))
    assert rs.evaluate_lists(frame(u="bb"), split, k=2).per_user["recall@2"].tolist() == [0.5, 0]
    scored = frame(u="xb").assign(score=[1, 2])
    assert rs.evaluate_lists(scored, split, k=1).per_user["hit_rate@1"].tolist() == [1, 0]


@pytest.mark.parametrize("repeats", [False, True])
def test_evaluate_judges_the_lists_that_recommend_gives(log, repeats):
    ratings = np.take([5, 5, 1, 4], log.groupby(["user", "item"]).ngroup() % 4)
    split = rs.split.by_time(log.assign(rating=ratings), 0.3)
    model = rs.EASE(l2=10, half_life=30, trend=0.5)
    lists = rs.fit(model, split.train, repeats=repeats).recommend(k=20)
    assert (
        rs.evaluate(model, split, repeats=repeats).metrics
        == rs.evaluate_lists(lists, split, repeats=repeats).metrics
    )


def test_repeats_count_only_when_asked_for():
    split = rs.split.given(frame(u="ab", v="ac"), frame(u="a", v="ab"))
    assert rs.evaluate(rs.Popular(), split, k=1).per_user["recall@1"].to_dict() == {"v": 1}
    assert rs.evaluate(rs.Popular(), split, k=1, repeats=True).per_user["recall@1"].to_dict() == {
        "u": 1,
        "v": 0.5,
    }


def test_ranking_among_candidates_still_leaves_out_seen_items():
    train, test = frame(u="a", v="ab", w="abc", x="abcde"), frame(u="d")
    assert (
        rs.evaluate(
            rs.Popular(), rs.split.given(train, test, candidates=frame(u="ac")), k=5
        ).metrics["mrr@5"]
        == 1 / 2
    )


def test_a_constant_scorer_scores_at_chance():
    """The test items have the lowest IDs and come first, which must not help them."""
    train = pd.DataFrame({"user": np.arange(2000), "item": np.arange(2000)})
    test = pd.DataFrame({"user": np.arange(1000, 2000), "item": np.arange(1000) % 200})
    recall = rs.evaluate(rs.Popular(), rs.split.given(train, test), k=200).metrics["recall@200"]
    assert recall == pytest.approx(0.1, abs=0.06)


def test_rating_errors():
    assert rs.rating_errors([1, 5], [2, 2]) == {"rmse": pytest.approx(5**0.5), "mae": 2}
    with pytest.raises(rs.DataError):
        rs.rating_errors([np.nan], [1])


@pytest.mark.parametrize("k", [0, -1, 2.5, [], "ten"])
def test_a_bad_k_is_named(k, data):
    with pytest.raises(rs.SettingError, match="k must be"):
        rs.evaluate(rs.Popular(), data, k=k)


@pytest.mark.parametrize(("users", "seeds"), [(30, 1), (400, 1), (400, 3)])
def test_equal_models_are_called_different_at_most_at_the_stated_rate(users, seeds):
    rng, runs, rivals, false_alarms = np.random.default_rng(0), 1500, 5, 0
    for _ in range(runs):
        ease = rng.beta(0.5, 3, users)  # NDCG is skewed, often zero, and shared between models
        baseline, *others = (rng.random((rivals + 1, seeds, users)) < ease) * rng.random(
            (rivals + 1, seeds, users)
        )
        false_alarms += any(
            paired_difference(other, baseline, rivals).outcome != "tie" for other in others
        )
    assert false_alarms / runs <= 0.055


def test_a_real_difference_is_found():
    baseline = np.random.default_rng(0).random((1, 500))
    noisy = baseline + np.random.default_rng(1).normal(0.02, 0.05, (1, 500))
    assert paired_difference(noisy, baseline, 5).outcome == "better"
    assert paired_difference(baseline, noisy, 5).outcome == "worse"
    assert paired_difference(baseline, baseline, 5).outcome == "tie"


def test_blank_rows_among_lists_change_nothing_and_a_missing_rank_is_named(data, tmp_path):
    split = rs.split.holdout(data)
    lists = rs.fit(rs.EASE, split.train).recommend(k=3)[["user", "item", "rank"]]
    text = lists.to_csv(index=False)
    (path := tmp_path / "lists.csv").write_text(text.replace("3\n", "3\n,,\n") + "\n \n")
    assert rs.evaluate_lists(path, split).metrics == rs.evaluate_lists(lists, split).metrics
    path.write_text(text.replace(",2\n", ",\n", 1))
    with pytest.raises(rs.DataError, match="Row 2 of the lists has no rank"):
        rs.evaluate_lists(path, split)
