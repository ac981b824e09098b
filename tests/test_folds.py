"""Folds: what they hold out, how they are pooled, and whether their intervals hold."""

import numpy as np
import pytest
from samples import events_of, pairs_of, planted_log, shop_log, visit_log

import recsmith as rs
from recsmith.evaluation.folds import Folds
from recsmith.evaluation.statistics import paired_difference
from recsmith.report.slices import Slicer

SPLITS = {
    "by_time": lambda: rs.split.by_time(planted_log()),
    "next_event": lambda: rs.split.next_event(visit_log()),
    "last_basket": lambda: rs.split.last_basket(shop_log()),
    "holdout": lambda: rs.split.holdout(planted_log()[["user", "item"]]),
    "holdout of baskets": lambda: rs.split.holdout(shop_log()),
    "by_user": lambda: rs.split.by_user(planted_log()),
}


@pytest.mark.parametrize("kind", SPLITS)
def test_no_choice_and_no_fit_sees_the_events_that_it_is_tested_on(kind):
    folds = rs.split.folds(SPLITS[kind](), 3)
    tests, validation = [set(events_of(each.test)) for each in folds], folds[0].validation
    assert len(set.union(*tests)) == sum(map(len, tests))
    assert not set.union(*tests) & set(events_of(validation.data))
    for fold, test in zip(folds, tests, strict=True):
        assert fold.validation is validation
        assert not test & set(events_of(fold.train))


def test_windows_follow_one_another_in_time(data):
    split = rs.split.by_time(data)
    folds = rs.split.folds(split, 3)
    parts = [folds[0].validation.train, folds[0].validation.test, *(each.test for each in folds)]
    ends = [bound(part.events.time) for part in parts for bound in (np.min, np.max)]
    assert ends == sorted(ends)
    assert folds[-1].train is split.train


def test_repeated_holdouts_train_on_all_the_rest(log):
    data = rs.read(log[["user", "item"]])
    for fold in rs.split.folds(rs.split.holdout(data), 3):
        assert pairs_of(fold.train) | pairs_of(fold.test) == pairs_of(data)


def test_what_cannot_be_done_is_refused(log):
    with pytest.raises(rs.SettingError, match="one fold"):
        rs.compare(rs.split.given(log[50:], log[:50]), "popular", trials=1, folds=2)
    with pytest.raises(rs.SettingError, match="folds must be"):
        rs.compare(log, "popular", trials=1, folds=0)
    for split in (rs.split.holdout(log), rs.split.last_basket(shop_log())):
        with pytest.raises(rs.DataError, match="ask for fewer"):
            rs.compare(split, "popular", trials=1, folds=40)


def test_a_small_log_gets_folds_unless_it_is_split_already(data):
    several, one = (rs.compare(s, "popular", trials=1) for s in (data, rs.split.by_time(data)))
    assert (several.folds.count > 1, one.folds.count) == (True, 1)
    assert one.test_users < 200 <= several.to_dict()["test_users"] <= len(data.users)


def test_ml_latest_small_is_judged_on_200_users(real):
    verdict = rs.compare(real("ml-latest-small/ratings.csv"), "popular", trials=1)
    assert verdict.test_users >= 200


def test_the_figures_are_those_of_all_folds_together(data):
    split, model = rs.split.by_time(data), rs.PureSVD(factors=4)
    folds = rs.split.folds(split, 3)
    lists = [rs.fit(model, each.train).recommend(k=5) for each in folds]
    verdict = rs.compare(split, {"svd": model}, trials=1, k=5, folds=3, lists={"theirs": lists})
    cases = [rs.evaluate(model, each, 5).per_user["ndcg@5"] for each in folds]
    figure = pytest.approx(np.concatenate(cases).mean())
    assert verdict["svd"].metrics["ndcg@5"] == figure == verdict["theirs"].metrics["ndcg@5"]
    assert verdict.test_users == len({user for each in cases for user in each.index})
    slices = [s for s in Slicer(verdict.folds).by_user(verdict["svd"].lists) if s.name != "Cold"]
    assert np.average([s.value for s in slices], weights=[s.size for s in slices]) == figure
    assert "3 rolling windows" in verdict.html()
    with pytest.raises(rs.SettingError, match="lists of its own"):
        rs.compare(split, "popular", trials=1, folds=3, lists={"theirs": lists[-1]})


def test_a_verdicts_own_split_reruns_its_folds(log, tmp_path):
    for split in (rs.split.by_time(log), rs.split.holdout(log)):
        verdict = rs.compare(split, "item-knn", trials=1, folds=3)
        verdict.save(tmp_path)
        again = rs.rerun(tmp_path, verdict.split)
        assert again["item-knn"].metrics == verdict["item-knn"].metrics


def test_a_large_test_is_sampled_and_says_so(data, monkeypatch):
    monkeypatch.setattr(Folds.__init__, "__defaults__", (*Folds.__init__.__defaults__[:-1], 120))
    verdict = rs.compare(rs.split.holdout(data), "item-knn", trials=1)
    assert (verdict.test_users, verdict.to_dict()["sampled_from"]) == (120, 240)
    assert "a fixed sample of the 240 cases" in verdict.sentences()[0]


def test_intervals_cover_the_truth_when_users_are_in_several_folds():
    """Each user has a lead of their own, which all their cases share."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(1500):
        users = np.repeat(np.arange(120), rng.integers(1, 7, 120))
        chance = rng.beta(0.6, 2.4, (2, 120))[:, users]  # skewed, as NDCG is, with a mean of 0.2
        ours, theirs = rng.binomial(10, chance * [[1.0], [0.8]])[:, None] / 10
        found = [paired_difference(ours, theirs, groups=each) for each in (users, None)]
        covered.append([each.low < 0.04 < each.high for each in found])
    clustered, naive = np.mean(covered, axis=0)
    print(clustered, naive)
    assert 0.935 < clustered < 0.97
    assert naive < 0.8
