"""The blend on candidates and the reranker: their scores, their filters, and that nothing leaks."""

import subprocess
import sys
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from samples import planted_log, random_log, scores_of

import recsmith as rs
from recsmith.evaluation.evaluator import Evaluator
from recsmith.experiment import second_stage
from recsmith.models.base import FitContext
from recsmith.models.ensembles import blend, boosting
from recsmith.models.ensembles.base import Tuned
from recsmith.recommender import explaining
from recsmith.runtime import extras

DAY, START = 86_400, 1_700_000_000
MEMBERS = [rs.ItemKNN(), rs.PureSVD(factors=8, popularity_power=-0.1), rs.NextItem()]


def routine_log(users=300, items=300, seed=0):
    """Everyone restocks a few things, each at its own interval, and tries others at random."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        for item in rng.choice(items, 5, replace=False):
            gap = rng.integers(25, 60)
            rows += [(user, item, day) for day in range(rng.integers(gap), 200, gap)]
        rows += [(user, item, rng.integers(200)) for item in rng.choice(items, 8)]
    log = pd.DataFrame(rows, columns=["user", "item", "time"])
    return log.assign(time=START + DAY * log["time"])


@pytest.fixture(scope="module")
def routine():
    items = pd.DataFrame({"item": range(300), "price": np.arange(300) / 7, "shelf": [*"abc"] * 100})
    users = pd.DataFrame({"user": range(300), "age": np.arange(300) / 9, "town": [*"xy"] * 150})
    return rs.read(routine_log(), items=items, users=users)


@pytest.fixture(scope="module")
def reranker(routine):
    return rs.fit(rs.Reranker(members="buy-again,item-knn", candidates=20), routine)


@pytest.fixture(params=["scores", "ranks", "reranker"])
def staged(request, monkeypatch):
    """A second stage whose candidates are few of its items."""
    monkeypatch.setattr(blend, "SMALL_CATALOGUE", 0)
    model = rs.Reranker(members=MEMBERS, candidates=15, trees=5)
    if request.param != "reranker":
        model = rs.Blend(members=MEMBERS, weights=[5, 3, 2], candidates=15, fusion=request.param)
    return rs.fit(model, planted_log(users=400, items=400))


def test_a_blend_on_candidates_gives_the_scores_of_one_on_all_items(monkeypatch):
    data, model = rs.read(planted_log(items=400)), rs.Blend(members=MEMBERS, weights=[5, 3, 2])
    whole = rs.fit(model, data)
    monkeypatch.setattr(blend, "SMALL_CATALOGUE", 0)
    staged = rs.fit(replace(model, candidates=40), data)
    assert whole.ranker.scorer.of_all and not staged.ranker.scorer.of_all
    both = staged.recommend(k=5).merge(whole.recommend(k=400), on=["user", "item"])
    assert_allclose(both["score_x"], both["score_y"], rtol=1e-4)
    assert (both["rank_x"] == both["rank_y"]).mean() > 0.98


def test_a_blend_by_rank_adds_reciprocal_ranks():
    data, members = rs.read(random_log(200, 50, 1500)), [rs.EASE(l2=9), rs.PureSVD(factors=5)]
    ranks = [rs.fit(m, data).recommend(k=50).set_index(["user", "item"])["rank"] for m in members]
    lists = rs.fit(rs.Blend(members=members, weights=[2, 1], fusion="ranks"), data).recommend(k=5)
    expected = (2 / (30 + ranks[0]) + 1 / (30 + ranks[1]))[
        pd.MultiIndex.from_frame(lists[["user", "item"]])
    ]
    assert_allclose(lists["score"], expected, rtol=1e-5)


def test_a_narrow_filter_gives_full_lists_and_changes_no_score(staged):
    users, some = ["u1", "u2"], staged.items.to_list()[::11]
    lists = staged.recommend(users, k=10, allow=some)
    assert len(lists) == 20 and set(lists["item"]) <= set(some)
    every = scores_of(staged)[
        staged.users.find(list(lists["user"])), staged.items.find(list(lists["item"]))
    ]
    assert_allclose(lists["score"], every, rtol=1e-3, atol=1e-4)
    first = staged.recommend(["u1"], k=15)["item"].tolist()
    rest = staged.recommend(["u1"], k=15, exclude=first)["item"].tolist()
    assert len(rest) == 15 and not set(rest) & set(first)
    assert len(staged.recommend(["u1"], k=200)) == 200


def test_a_second_stage_scores_only_candidates(staged):
    request = Evaluator(rs.split.leave_last(staged.data)).request(staged.ranker.weighting)
    listed = staged.ranker.scorer.candidates(request.resized(len(staged.items)), 10)
    assert 15 <= listed.lengths.min() <= listed.lengths.max() <= 3 * 15 + 30


def test_a_blend_takes_the_member_that_adds_most_and_not_the_next_best():
    """Half the items go by taste, and half follow the last one, which only next-item can see."""
    rng, rows = np.random.default_rng(0), []
    for user in range(1500):
        item = 0
        for step in range(12):
            by_taste = step == 0 or rng.random() < 0.7
            item = rng.integers(15) * 20 + user % 20 if by_taste else (item * 7 + 3) % 300
            rows.append((user, item, step))
    split = rs.split.leave_last(pd.DataFrame(rows, columns=["user", "item", "step"]))
    context = FitContext(split.train, validation=Evaluator(split))
    sharp = rs.NextItem(window=1, position_decay=0.01, second_hop=0, neighbours=1, reverse=0)
    models = [*(rs.PureSVD(factors=factors) for factors in (20, 21, 22)), sharp]
    tuned = [Tuned(m, m.ranker(m.fit_to(context).scorer, split.train), 0, 0) for m in models]
    model, quality = rs.Blend().assemble(tuned, context)
    assert sharp in model.members and len({member.name for member in model.members}) == 2
    assert quality.mean() > 1.1 * max(
        context.validation.quality(t.ranker, 20, context.executor) for t in tuned
    )


def test_trees_as_arrays_predict_as_lightgbm_does():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(6, 3001)).astype(np.float32).round(1)
    labels = table[0] * table[1] + (table[2] > 1) > rng.normal(size=3001)
    parameters = boosting.PARAMETERS | {"max_depth": 5, "num_leaves": 9, "min_data_in_leaf": 20}
    booster = lightgbm.train(parameters, lightgbm.Dataset(table.T, labels), 20)
    trees = boosting.as_arrays(booster.dump_model(), 5)
    cuts = trees.thresholds  # values right at a threshold are the hard case
    table[:, :500] = rng.choice(cuts[(abs(cuts) > 0.01) & (abs(cuts) < 9)], (6, 500))
    assert_allclose(trees.predict(table), booster.predict(table.T, raw_score=True), atol=1e-5)


def test_the_reranker_learns_when_a_purchase_is_due(routine):
    split, model = (
        rs.split.by_time(routine, 0.05),
        rs.Reranker(members="buy-again", labels="by-time"),
    )
    ours, member = (rs.evaluate(m, split, 3).metrics["ndcg@3"] for m in (model, "buy-again"))
    assert ours > 1.3 * member


def test_it_reads_the_columns_of_items_and_users(reranker):
    shares = reranker.ranker.scorer.importances
    expected = {"price", "shelf like the user's", "user's age", "sales among the user's town"}
    assert expected < set(shares) and sum(shares.values()) == pytest.approx(1)


def test_changing_later_events_changes_no_training_feature():
    log = routine_log(users=80, items=60)
    late = log["time"] >= log["time"].quantile(0.9, interpolation="higher")
    altered = log.assign(item=log["item"].mask(late, (log["item"] * 7 + 1) % 60))
    model, found = rs.Reranker(members=MEMBERS, labels="by-time"), []
    for each in (log, altered):
        evaluator, rankers = next(model.windows(FitContext(rs.read(each), repeats=True), 1000))
        scorer = model.untrained(rankers, evaluator.split.train, repeats=True)
        request = evaluator.request(model.weighting)
        members, listed = scorer.retrieve(request, 10)
        found.append((scorer.table(request, members, listed), evaluator.truth.indices))
    assert np.array_equal(found[0][0], found[1][0])
    assert not np.array_equal(found[0][1], found[1][1])


@pytest.mark.parametrize("timed", [True, False])
def test_with_nothing_to_learn_it_does_not_beat_popularity(timed):
    log = random_log(2500, 200, 30_000)
    times = START + np.random.default_rng(1).integers(100 * DAY, size=len(log))
    split = rs.split.auto(log.assign(time=times) if timed else log)
    ours, popular = (rs.evaluate(m, split).per_user["ndcg@20"] for m in (rs.Reranker(), "popular"))
    assert (ours - popular).mean() < 2 * (ours - popular).sem()


def test_training_takes_a_bounded_sample():
    context = FitContext(rs.read(random_log(20_000, 300, 150_000)))
    few, all_ = (rs.Reranker(members="item-knn", max_examples=n, n_windows=1) for n in (1, 10**9))
    assert len(few.examples(context).is_hit) < len(all_.examples(context).is_hit) / 2


def test_a_bare_history_with_times_is_ranked_as_its_user_is(reranker):
    events = routine_log().query("user == 7")
    ours = reranker.recommend([7], histories=None, k=5)
    without_table = reranker.recommend(histories=events.assign(user="visitor"), k=5)
    assert len(set(ours["item"]) & set(without_table["item"])) >= 4
    assert not reranker.recommend(histories=[[1, 2]])["fallback"].any()


def test_an_update_keeps_the_trees_and_changes_the_features(reranker):
    due = reranker.recommend([7], k=1)["item"][0]
    bought = pd.DataFrame({"user": [7, 900], "item": [due, 900], "time": START + 199 * DAY})
    updated = reranker.update(bought)
    assert updated.ranker.scorer.trees is reranker.ranker.scorer.trees
    assert updated.recommend([7], k=1)["item"][0] != due
    assert len(updated.recommend([900])) == 10


def test_a_changed_row_of_the_items_counts_at_once(reranker):
    changed = reranker.add_items(pd.DataFrame({"item": [0], "price": [999.0], "shelf": ["b"]}))
    at = reranker.items.find([0])[0]
    before, after = (r.ranker.scorer.features.item_columns[0].places for r in (reranker, changed))
    assert (before[at], after[at]) == (0, 8)
    assert np.array_equal(np.delete(before, at), np.delete(after, at), equal_nan=True)


def test_a_saved_reranker_answers_without_lightgbm(reranker, tmp_path):
    reranker.save(tmp_path)
    assert_frame_equal(rs.load(tmp_path).recommend(), reranker.recommend())
    code = "import recsmith, sys; recsmith.load(sys.argv[1]).recommend([1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()
    assert "lightgbm" not in loaded and "recsmith.kernels.trees" in loaded


def test_trees_that_point_past_the_features_are_refused(reranker, tmp_path):
    scorer = reranker.ranker.scorer
    trees = scorer.trees._replace(features=scorer.trees.features + np.int32(1000))
    replace(reranker, ranker=replace(reranker.ranker, scorer=replace(scorer, trees=trees))).save(
        tmp_path
    )
    with pytest.raises(rs.StoreError, match="trees"):
        rs.load(tmp_path)


def test_without_lightgbm_the_extra_is_named(routine, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(rs.MissingExtraError, match="pip install lightgbm"):
        rs.fit("reranker", routine)


def test_compare_ships_a_second_stage_that_is_measurably_better(routine):
    split = rs.split.by_time(routine, 0.1)
    verdict = rs.compare(split, "buy-again,reranker", trials=1, repeats=True, k=3)
    row = verdict.to_dict()["models"][0]
    assert (verdict.winner, verdict.recommender.name) == ("reranker", "reranker")
    assert 0.5 < row["candidate_recall"] <= 1
    assert "share of the usual gap passed" in row["features"]


@pytest.mark.parametrize("seed", range(3))
def test_compare_ships_the_single_model_where_a_second_stage_adds_nothing(seed):
    split = rs.split.holdout(random_log(400, 80, 5000, seed))
    verdict = rs.compare(split, "ease,item-knn,blend,reranker", trials=2)
    assert verdict.winner not in ("blend", "reranker")
    assert "Not measurably better" in verdict["reranker"].reason


def test_a_column_may_have_the_name_of_a_feature():
    users = pd.DataFrame({"user": range(300), "baskets": np.arange(300) / 7})
    rec = rs.fit(rs.Reranker(members="buy-again", trees=3), rs.read(routine_log(), users=users))
    assert len(rec.recommend([1])) == 10
    assert sum(name.startswith("user's baskets") for name in rec.ranker.scorer.importances) == 2


@pytest.mark.parametrize("kind", [rs.Blend, rs.Reranker])
@pytest.mark.parametrize(("labels", "flag"), [("by-time", "--time-col"), ("cold-items", "--items")])
def test_labels_that_the_log_cannot_give_are_refused(kind, labels, flag):
    with pytest.raises(rs.DataError, match=flag):
        rs.fit(kind(labels=labels), random_log(50, 20, 300))


def test_a_blend_that_is_short_of_time_gives_up_cases_before_members(monkeypatch):
    monkeypatch.setattr(blend, "MIN_WEIGHING_CASES", 20)
    evaluator = Evaluator(rs.split.holdout(random_log(200, 50, 3000)))
    tuned = [Tuned(model, None, 0, 4) for model in MEMBERS]
    found = [blend._affordable(tuned, evaluator, seconds) for seconds in (100, 15, 2.5)]
    sizes = np.array([(len(members), len(cases)) for members, cases in found])
    assert sizes[:, 0].tolist() == [3, 3, 2]
    assert sizes[:, 1] == pytest.approx([200, 100, 25], abs=1)


def test_a_blend_falls_back_where_no_member_can_score():
    members = [rs.MF(epochs=1, factors=4), rs.ItemKNN()]
    for weights, falls_back in (([1, 0], True), ([1, 1], False)):
        rec = rs.fit(rs.Blend(members=members, weights=weights), planted_log())
        assert rec.recommend(histories=[["i1"]])["fallback"].tolist() == [falls_back] * 10
        assert not rec.recommend(["u1"])["fallback"].any()


def test_a_search_leaves_the_decay_of_an_ensemble_alone(routine):
    """It would be tried on members without it, and then shipped on members with it."""
    assert "position_decay" in rs.Blend().without_effect(rs.split.by_time(routine))


def test_repeats_count_towards_the_work_of_an_explanation(reranker, monkeypatch):
    monkeypatch.setattr(explaining, "MAX_ENTRIES", 20_000)
    assert len(reranker.explain(None, 5, history=list(range(100)) * 4)) == 50


def test_a_column_that_is_narrower_than_its_encoder_is_refused(reranker, tmp_path):
    scorer = reranker.ranker.scorer
    columns = tuple(replace(c, rows=c.rows.resized(1)) for c in scorer.features.item_columns)
    scorer = replace(scorer, features=replace(scorer.features, item_columns=columns))
    replace(reranker, ranker=replace(reranker.ranker, scorer=scorer)).save(tmp_path)
    with pytest.raises(rs.StoreError, match="features"):
        rs.load(tmp_path)


def test_with_few_validation_cases_the_slice_before_them_is_judged_too(routine, monkeypatch):
    judged, split = [], rs.split.by_time(routine, 0.1)
    monkeypatch.setattr(second_stage, "is_measurably_better", lambda *each: judged.append(each))
    rs.compare(split, "buy-again,reranker", trials=1, repeats=True, k=3)
    ours, theirs, users = judged[0]
    slices = [
        Evaluator(each, True, 5000) for each in (split.validation, split.validation.validation)
    ]
    assert len(ours) == len(theirs) == sum(map(len, slices))
    assert len(set(users)) == len({user for each in slices for user in each.users.to_list()})


def test_boosting_that_runs_out_of_time_keeps_the_trees_that_it_has(routine):
    context = FitContext(routine, repeats=True)
    examples = rs.Reranker(members="buy-again", n_windows=1).examples(context)
    trees, _ = boosting.boosted_trees(examples, 50, 3, 0.1, 0, context.executor, until=-np.inf)
    assert len(trees.leaves) == 1
