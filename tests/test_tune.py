from dataclasses import dataclass

import pytest
from samples import planted_log, quick

import recsmith as rs
from recsmith.models.linear import solvers
from recsmith.models.settings import one_of, setting
from recsmith.runtime import clock, extras
from recsmith.tuning import trial

SIMPLE = "popular,item-knn,ease"


def test_tune_starts_from_the_defaults_and_returns_its_best_trial(data):
    split = rs.split.holdout(data)
    result = rs.tune(rs.EASE, split, 12, k=5)
    assert len(result.trials) == 12
    assert result.trials["l2"][0] == rs.EASE().l2
    assert result.metrics["ndcg@5"] == result.trials["ndcg@5"].max() > result.trials["ndcg@5"].min()
    assert rs.evaluate(result.model, split.validation, k=5).metrics == result.metrics
    assert rs.tune(rs.EASE, split, 12, k=5).model == result.model


def test_trials_dropped_early_change_no_winner(monkeypatch):
    split = rs.split.holdout(planted_log(users=1500)[["user", "item"]])
    grid = {"factors": [1, 2, 3, 4, 5, 8, 20, 40]}
    monkeypatch.setattr(trial, "USERS_PER_GROUP", 10)
    pruned = rs.tune("pure-svd", split, ranges=grid)
    monkeypatch.setattr(trial, "FIRST_GROUPS", 10**6)
    whole = rs.tune("pure-svd", split, ranges=grid)
    assert (pruned.model, pruned.metrics) == (whole.model, whole.metrics)
    estimates, truths = (
        each.trials.set_index("factors").sort_index()["ndcg@20"] for each in (pruned, whole)
    )
    assert 0 < (estimates - truths).abs().max() < 0.05


def test_given_settings_stay_fixed_and_ranges_replace_the_usual_ones(data):
    trials = rs.tune(
        rs.ItemKNN(shrink=7), data, 8, ranges={"neighbours": (2, 4), "asymmetry": [0.1, 0.33]}
    ).trials
    assert set(trials["shrink"]) == {7}
    assert set(trials["neighbours"]) <= {2, 3, 4}
    assert set(trials["asymmetry"]) == {0.1, 0.33}


def test_a_small_space_is_tried_once_each(log):
    untimed = log[["user", "item"]]
    assert len(rs.tune("popular", untimed, 30).trials) == 1
    assert sorted(
        rs.tune("pure-svd", untimed, 30, ranges={"factors": [1, 2, 3, 4, 5, 6]}).trials["factors"]
    ) == [1, 2, 3, 4, 5, 6]


def test_trials_share_one_gram_matrix(log, monkeypatch):
    calls, count = [], solvers.lower_gram
    monkeypatch.setattr(solvers, "lower_gram", lambda *given: calls.append(1) or count(*given))
    rs.tune(rs.EASE, log[["user", "item"]], 6, ranges={"user_norm": [0], "l2": (10, 100)})
    assert len(calls) == 1


def test_time_is_tuned_where_it_matters_and_saved(tmp_path):
    verdict = rs.compare(rs.demo_shop(500)[0], "ease", trials=4, k=10)
    verdict.save(tmp_path)
    assert rs.load(tmp_path / "model").model.trend > 0


def test_choices_do_not_depend_on_the_test_set(log):
    late = log["time"] > log["time"].quantile(0.8)
    tests = log[late], log[late].assign(item=log["item"][late].to_numpy()[::-1])
    first, second = (
        rs.compare(rs.split.given(log[~late], test), f"{SIMPLE},blend", trials=3) for test in tests
    )
    assert [(e.name, e.model, e.validation) for e in first.results] == [
        (e.name, e.model, e.validation) for e in second.results
    ]
    assert first.results[0].metrics != second.results[0].metrics


def test_compare_tests_each_model_and_refits_the_winner_on_everything(data):
    split = rs.split.holdout(data)
    verdict = rs.compare(split, SIMPLE, trials=3, k=5)
    assert verdict.winner == verdict.table["validation"].idxmax() != "popular"
    assert verdict.table["trials"].tolist() == [3, 3, 3]
    for entry in verdict.results:
        assert entry.metrics == rs.evaluate(entry.model, split, k=5).metrics
    assert verdict.recommender.recommend().equals(
        rs.fit(verdict[verdict.winner].model, data).recommend()
    )
    assert "beats popularity" in " ".join(verdict.sentences())


def test_a_neural_model_always_faces_the_baselines(data):
    assert set(rs.compare(data, [quick(rs.CDAE)], trials=1, repeats=True).table.index) == {
        "cdae",
        "buy-again",
        "next-item",
        *SIMPLE.split(","),
    }


def test_without_pytorch_the_others_run_and_the_rest_is_named(data, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    verdict = rs.compare(data, trials=1)
    assert verdict["cdae"].status == "left out"
    assert "pip install" in repr(verdict)
    with pytest.raises(rs.MissingExtraError, match="pip install"):
        rs.fit("cdae", data)


@dataclass(frozen=True, kw_only=True)
class Troubled(rs.Model):
    name = "troubled"
    trouble: int = setting(0, "", one_of(0, 1))

    def fit(self, x, context):
        raise rs.TooLargeError("It needs 9 TB.")


def test_a_model_that_fails_is_a_row_with_its_reason(data):
    entry = rs.compare(data, ["ease", Troubled], trials=2)["troubled"]
    assert (entry.status, entry.reason, entry.metrics) == ("failed", "It needs 9 TB.", {})
    with pytest.raises(rs.TooLargeError):
        rs.tune(Troubled, data)


def test_even_a_hopeless_budget_gives_a_result(data):
    verdict = rs.compare(data, budget=1e-4)
    assert (verdict.winner, verdict["ease"].status) == ("popular", "cut short")
    assert not verdict["ease"].trials


def test_the_budget_holds_when_a_trial_is_slow(data, monkeypatch):
    """On a clock that only the slow model moves."""
    now = [0.0]
    monkeypatch.setattr(clock.time, "monotonic", lambda: now[0])

    @dataclass(frozen=True, kw_only=True)
    class Slow(rs.Model):
        name = "slow"

        def fit(self, x, context):
            while True:
                now[0] += 1
                context.executor.check_time()

    verdict = rs.compare(data, ["popular", Slow], budget="100s")
    assert 0 < now[0] <= 100
    assert (verdict.winner, verdict["slow"].status) == ("popular", "cut short")


def test_a_model_that_ran_out_of_time_goes_again_with_what_the_others_leave(data, monkeypatch):
    now, tried = [0.0], []
    monkeypatch.setattr(clock.time, "monotonic", lambda: now[0])

    @dataclass(frozen=True, kw_only=True)
    class Slow(rs.EASE):
        name = "slow"

        def fit(self, x, context):
            tried.append(self.settings)
            for _ in range(20):
                now[0] += 1
                context.executor.check_time()
            return super().fit(x, context)

    verdict = rs.compare(data, ["popular", Slow], budget="100s", folds=1)
    assert verdict["slow"].trials[0].error == "Out of time."
    assert tried[0] == tried[1]
    assert verdict.winner == "slow"
    assert now[0] <= 100
