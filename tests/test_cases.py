"""The cases of a split: prefixes, newcomers, and intervals over several cases of one user."""

import numpy as np
import pandas as pd
import pytest
from samples import events_of, shop_log, visit_log

import recsmith as rs
from recsmith.data.split import cases
from recsmith.data.weighting import Weighting
from recsmith.evaluation.evaluator import Evaluator
from recsmith.evaluation.statistics import paired_difference


def questions(evaluator):
    """Each case's user, history and truth."""
    history = evaluator.request(Weighting()).history.entries
    users = evaluator.users.listed(evaluator.case_users)

    def items(rows, at):
        return sorted(evaluator.items.listed(rows.block(at, at + 1).indices))

    return [(user, items(history, at), items(evaluator.truth, at)) for at, user in enumerate(users)]


@pytest.mark.parametrize("repeats", [False, True])
def test_each_test_basket_is_asked_for_given_all_before_it(repeats):
    log = shop_log()[["user", "item", "time"]]
    split = rs.split.next_event(log, 0.3)
    known, expected = set(split.train.items.to_list()), []
    for (user, time), basket in log[log["time"] >= split.test.events.time.min()].groupby(
        ["user", "time"]
    ):
        before = log[(log["user"] == user) & (log["time"] < time)]["item"].tolist()
        wanted = set(basket["item"]) - set(() if repeats else before)
        if before and wanted:
            expected.append((user, sorted(i for i in before if i in known), sorted(wanted & known)))
    evaluator = Evaluator(split, repeats)
    assert sorted(questions(evaluator)) == sorted(expected)
    assert (np.diff(evaluator.case_users) >= 0).all()


def test_a_dislike_blocks_only_the_cases_after_it():
    train = {"user": "t", "item": list("abcd"), "rating": 5, "step": range(4)}
    test = {"user": "u", "item": list("abcd"), "rating": [5, 5, 1, 5], "step": range(4)}
    evaluator = Evaluator(rs.split.given(pd.DataFrame(train), pd.DataFrame(test)), repeats=True)
    assert evaluator.request(Weighting()).blocked.lengths.tolist() == [0, 1]


def test_metrics_are_means_over_cases():
    split = rs.split.next_event(visit_log())
    result = rs.evaluate(rs.EASE(l2=5), split, 5)
    assert result.cases == len(split.test) - len(split.test.users) == len(result.per_user)
    assert result.users == len(split.test.users) == result.per_user.index.nunique()
    assert result.metrics["ndcg@5"] == pytest.approx(result.per_user["ndcg@5"].mean())
    assert (Evaluator(split).request(Weighting()).users == -1).all()


def test_a_long_history_gives_a_bounded_number_of_cases(monkeypatch):
    log = pd.DataFrame({"user": 1, "item": np.arange(2000) % 7, "time": np.arange(2000)})
    split = rs.split.next_event(log, 0.5)
    lengths = Evaluator(split, True).request(Weighting()).history.entries.lengths
    assert (len(lengths), set(np.diff(lengths))) == (100, {10})
    monkeypatch.setattr(cases, "MAX_PREFIX_EVENTS", 60_000)
    assert len(Evaluator(split, True)) == 25


@pytest.mark.parametrize("cut", [rs.split.next_event, rs.split.holdout])
def test_some_of_the_cases(cut):
    split, rows = cut(visit_log()), np.array([1, 2, 30], np.int32)
    whole = Evaluator(split)
    unasked, expected = whole.subset(rows), questions(whole)
    assert questions(unasked) == questions(whole.subset(rows)) == [expected[at] for at in rows]
    assert questions(Evaluator(split, max_users=20)) == expected[:20]


def test_newcomers_are_shown_the_first_half_of_their_baskets():
    rows = [("old", "abcdef", 1), ("old", "g", 20), ("once", "ab", 20)]
    rows += [("new", items, 20 + at) for at, items in enumerate(["ab", "c", "d", "e", "f"])]
    log = pd.DataFrame(
        [(user, item, time) for user, items, time in rows for item in items],
        columns=["user", "item", "time"],
    )
    split = rs.split.by_time(log, at=10)
    assert events_of(split.train.joined(split.test)) == events_of(rs.read(log))
    assert split.revealed.to_frame()["item"].tolist() == list("abc")
    assert ("new", list("abc"), list("def")) in questions(Evaluator(split))
    result = rs.evaluate(rs.Popular(), split)
    assert (result.users, result.cold_users) == (2, 1)
    assert rs.evaluate(rs.Popular(), rs.split.given(split.train, split.test)).cold_users == 2


def test_a_newcomer_with_no_outside_list_gets_the_fallback():
    split = rs.split.by_time(shop_log(), 0.3)
    model = rs.Popular(days=7)
    lists = rs.fit(model, split.train).recommend(k=10)
    outside = rs.evaluate_lists(lists, split, 5).per_user
    assert outside.loc[outside.index.difference(lists["user"]), "ndcg@5"].mean() > 0


def test_lists_by_user_cannot_answer_prefixes():
    with pytest.raises(rs.DataError, match="a list after every event"):
        rs.evaluate_lists({"user": ["s1"], "item": ["i1"]}, rs.split.next_event(visit_log()))


@pytest.mark.parametrize("name", ["by_time", "next_event", "last_basket", "holdout", "by_user"])
@pytest.mark.parametrize(
    ("model", "repeats"),
    [
        (rs.EASE(l2=10, half_life=20), False),
        (rs.BuyAgain(), True),
        (rs.SequenceTower(epochs=2, factors=8), True),
    ],
)
def test_a_saved_model_scores_as_its_settings_do(name, model, repeats):
    split = getattr(rs.split, name)(shop_log())
    saved = rs.evaluate(rs.fit(model, split.train, repeats=repeats), split, 5)
    assert saved.metrics == pytest.approx(rs.evaluate(model, split, 5, repeats=repeats).metrics)


def test_intervals_allow_for_several_cases_of_one_user():
    rng, errors = np.random.default_rng(0), np.zeros(2)
    for _ in range(500):
        user = np.repeat(np.arange(40), rng.geometric(0.1, 40))
        ours = (rng.normal(size=40)[user] + rng.normal(size=len(user)))[None]
        errors += [
            paired_difference(ours, 0 * ours, groups=each).outcome != "tie" for each in (user, None)
        ]
    assert 0.02 < errors[0] / 500 < 0.07
    assert errors[1] / 500 > 0.3
    assert paired_difference(ours, 0 * ours, groups=0 * user).low is None


@pytest.mark.parametrize(
    ("flags", "kind"), [([], "next_event"), (["--split", "last-basket"], "last_basket")]
)
def test_a_comparison_by_cases_is_reported_and_rerun(cli, tmp_path, flags, kind):
    file, out = tmp_path / "visits.csv", tmp_path / "run"
    visit_log().to_csv(file, index=False)
    arguments = ["--models", "popular,ease", "--trials", "1", "--out", out, "--json"]
    results = cli("compare", file, *arguments, *flags).json
    assert results["split"]["recipe"]["split"] == kind
    assert (results["test_cases"] > results["test_users"]) == (not flags)
    assert ("sessions" in results["split"]["reason"]) == (not flags)
    assert results["split"]["reason"] in (out / "report.html").read_text()
    visit_log()[::-1].to_csv(file, index=False)
    again = rs.rerun(out, refit=False).to_dict()
    assert again["split"] == results["split"]
    assert again["models"][0]["metrics"] == results["models"][0]["metrics"]


def test_evaluate_says_over_how_many_cases_its_means_are(cli, tmp_path):
    visit_log().to_csv(path := tmp_path / "clicks.csv", index=False)
    cases = rs.evaluate("popular", path).cases
    assert f"Over {cases} cases of" in cli("evaluate", path, "--model", "popular").out
