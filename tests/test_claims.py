"""A verdict claims only what was shown: its evidence, its sentences, its metric and its time."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from samples import planted_items, planted_log, quick, random_log, shop_log

import recsmith as rs
from recsmith.evaluation.evaluator import Evaluator
from recsmith.evaluation.objective import Objective
from recsmith.experiment.final import Final
from recsmith.report.result import ModelResult, _unfinished
from recsmith.runtime import clock
from recsmith.runtime.executor import SERIAL
from recsmith.runtime.options import Run
from recsmith.tuning.journal import Journal
from recsmith.tuning.trial import Trial, TrialRunner


@pytest.fixture(scope="module")
def split(log):
    return rs.split.holdout(rs.read(log, items=planted_items()))


@pytest.fixture(scope="module")
def verdict(split):
    return rs.compare(split, ["item-knn", quick(rs.CDAE)], trials=1, k=5)


@pytest.fixture
def ticks(monkeypatch):
    """A clock that moves only when a test moves it."""
    now = [0.0]
    monkeypatch.setattr(clock.time, "monotonic", lambda: now[0])
    return now


def said(verdict):
    return " ".join(verdict.sentences())


@pytest.mark.parametrize(
    ("log", "models", "reason"),
    [
        (planted_log(users=40), "popular,ease", "users were tested"),
        (random_log(400, 60, 4000), "item-knn", "does not measurably beat recent popularity"),
        (planted_log(), "popular", "No model was shown to beat popularity"),
        (planted_log(), {"ease": rs.EASE(l2=20)}, "No tuned baseline"),
    ],
    ids=["few users", "no taste", "one model", "untuned"],
)
def test_insufficient_evidence_leads_and_the_model_is_still_saved(log, models, reason, tmp_path):
    verdict = rs.compare(log, models, trials=1)
    verdict.save(tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert (verdict.evidence, results["evidence"]) == ("insufficient", "insufficient")
    assert any(reason in each["reason"] and each["remedy"] for each in results["doubts"])
    page = (tmp_path / "report.html").read_text()
    assert "<h1>The evidence is insufficient" in page
    for text in (results["verdict"][0], str(verdict)):
        assert text.startswith("The evidence is insufficient.")
    assert all("Ship" not in text for text in (said(verdict), str(verdict), page))
    assert rs.load(tmp_path / "model").name == verdict.winner


def test_the_verdict_says_what_a_network_gained_and_cost(verdict):
    assert (verdict.evidence, verdict.to_dict()["network"]) == ("sufficient", "cdae")
    (answer,) = [each for each in verdict.sentences() if each.startswith("The best network (cdae)")]
    margin = verdict.difference(verdict["cdae"], verdict.baseline)
    assert all(each in answer for each in (verdict.baseline.name, str(margin), "It fits in"))


def test_with_no_networks_result_the_question_is_open(verdict):
    simple = [each for each in verdict.results if each.is_simple]
    late = ModelResult("mult-vae", "cut short", "Out of time.")
    for rows, words in [
        ([], "No network was entered"),
        ([late], "a larger --budget"),
        ([replace(late, seconds_needed=430)], "about --budget 8m"),
        ([replace(late, status="failed")], "No network could be tested"),
    ]:
        text = said(replace(verdict, results=[*simple, *rows]))
        assert (words in text, "is open" in text, "mult-vae" in text) == (True, True, False)


def test_outside_lists_and_models_cut_short_are_not_misdescribed(verdict):
    winner = replace(
        verdict.results[0], tests=(replace(verdict.results[0].tests[0], fit_seconds=9),)
    )
    outside = ModelResult("theirs", "external", tests=winner.tests, lists=winner.lists)
    popular = replace(verdict["popular"], status="cut short")
    text = said(replace(verdict, results=[winner, popular, outside]))
    assert ("theirs" in text, "is measurably worse" in text) == (False, False)
    assert "behind so far" in text


def test_a_falling_curve_is_not_still_improving():
    rising, falling = (Trial(rs.CDAE(), 0.2, 1, curve={1: 0.2, 2: end}) for end in (0.3, 0.1))
    assert ["Still improving" in _unfinished(each) for each in (rising, falling)] == [True, False]


def test_an_ensemble_that_cannot_win_is_marked_and_shows_its_features(verdict):
    blend = replace(
        verdict["ease"], name="blend", model=rs.Blend(), ceiling=0.1, reason="So it cannot win."
    )
    blend = replace(blend, candidate_recall=0.83, features={"<b>region": 0.7, "price": 0.3})
    shown = replace(verdict, results=[*verdict.results, blend])
    assert "\nblend† " in str(shown)
    assert "† No gain: blend. So it cannot win." in shown.remarks()
    assert all(each in shown.html() for each in ("blend†", "hold 83%", "&lt;b&gt;region"))


def test_the_table_fits_100_columns(verdict):
    rows = [replace(e, name=f"{e.name} {'長' * 40}", status="cut short") for e in verdict.results]
    for shown in (verdict, replace(verdict, results=rows)):
        (table,) = [block for block in str(shown).split("\n\n") if block.startswith("model ")]
        assert max(len(line) + line.count("長") for line in table.splitlines()) <= 100
        assert "against" in table


def test_many_repeats_are_named_at_the_top(data):
    without, counted = (rs.compare(data, "item-knn", trials=1, repeats=r) for r in (False, True))
    assert "use --repeats" in str(without).splitlines()[0]
    assert "use --repeats" in without.sentences()[1]
    assert "--repeats" not in str(counted)


def test_the_metric_chooses_what_is_maximised(split):
    verdict = rs.compare(split, "popular,item-knn,ease,blend", trials=1, k=5, metric="recall@3")
    assert (verdict.objective, verdict.ks) == ("recall@3", (3, 5))
    on_validation = rs.evaluate(verdict["item-knn"].model, split.validation, 3).metrics
    assert verdict["item-knn"].validation == pytest.approx(on_validation["recall@3"])
    found = rs.tune("item-knn", split, 2, k=5, metric="hit-rate")
    assert found.metrics["hit_rate@5"] == pytest.approx(found.trials["hit_rate@5"].max())
    for wrong in ("coverage", "recall@0", "recall@x"):
        with pytest.raises(rs.SettingError, match="metric"):
            rs.compare(split, "popular", metric=wrong)


def test_value_weighs_hits_by_a_column(split, data):
    verdict = rs.compare(split, {"knn": rs.ItemKNN()}, trials=1, k=5, value_col="price")
    lists = rs.fit(rs.ItemKNN(), split.train).recommend(k=5)[["user", "item"]]
    hits = lists.merge(split.test.to_frame()[["user", "item"]].drop_duplicates())
    worth = hits.merge(planted_items())["price"].sum() / verdict.test_users
    assert (verdict.objective, verdict["knn"].metrics["value@5"]) == (
        "value@5",
        pytest.approx(worth),
    )
    assert "sum of price" in verdict.html()
    with pytest.raises(rs.SettingError, match="--items"):
        rs.compare(data, "popular", metric="value")
    with pytest.raises(rs.DataError, match="no column"):
        rs.compare(split, "popular", value_col="cost")


def test_trials_are_resumed_only_for_the_same_metric(split, tmp_path):
    def path(metric):
        objective = Objective(metric).with_values(split.train.catalogue, None)
        runner = TrialRunner(Evaluator(split, objective=objective), 20, Run(), split.data.shape)
        return Journal(runner, tmp_path).path

    assert len({path(metric) for metric in ("ndcg", "ndcg", "recall", "value")}) == 3


def test_seeds_are_for_the_models_that_depend_on_one(split):
    verdict = rs.compare(split, ["item-knn", quick(rs.IALS)], trials=1, seeds=2)
    assert [len(verdict[name].tests) for name in ("ials", "item-knn")] == [2, 1]


def slow(kind, ticks, seconds, **settings):
    @dataclass(frozen=True, kw_only=True)
    class Slow(kind):
        def fit(self, x, context):
            ticks[0] += seconds
            return super().fit(x, context)

    return Slow(**settings)


def test_what_a_verdict_needs_is_tested_and_the_rest_only_if_it_fits(verdict, ticks):
    def tested(seconds):
        models = {
            "svd": slow(rs.PureSVD, ticks, 10, factors=4),
            "dear": slow(rs.EASE, ticks, 50),
            "cheap": slow(rs.ItemKNN, ticks, 3),
            "cdae": slow(rs.CDAE, ticks, 10, epochs=1),
            "second": slow(rs.CDAE, ticks, 40, epochs=2),
            "popular": rs.Popular(),
        }
        costs = zip(models.items(), (10, 50, 3, 10, 40, 0), strict=True)
        rows = [ModelResult(n, model=m, trials=(Trial(m, 0.1, s, s),)) for (n, m), s in costs]
        start, final = ticks[0], Final(verdict.folds, (5,), Run(), SERIAL)
        done = final.tested(rows, clock.now() + seconds, None, 240)
        return {each.name: len(each.tests) for each in done if each.tests}, ticks[0] - start

    assert tested(1) == ({"svd": 1, "cdae": 1, "popular": 1}, 20)
    assert tested(45) == ({"svd": 1, "cheap": 1, "cdae": 1, "popular": 1}, 23)


def test_an_early_end_and_an_overrun_are_both_stated(split, ticks):
    early = rs.compare(split, "popular,item-knn", trials=1, budget="100s")
    assert early.to_dict()["stopped_early"]
    assert "more --trials may change the verdict" in said(early)
    assert "more time would not change the verdict" in said(replace(early, max_trials=None))
    late = rs.compare(split, [slow(rs.Popular, ticks, 4), "ease"], budget="5s", spent=2)
    assert (late.stopped_early, late.seconds) == (False, pytest.approx(10))
    assert "past its budget of 5.0 s" in said(late)


def test_the_time_left_is_shown(split, ticks, caplog):
    with caplog.at_level("INFO", "recsmith"):
        rs.compare(split, "popular", trials=1, budget="95s")
    assert "1:35 left" in caplog.text or "1:36 left" in caplog.text


@pytest.mark.parametrize("kind", [rs.EASE, rs.UserKNN])
@pytest.mark.parametrize("fault", ["noise", "collapse", "empty", "diverged"])
def test_a_last_fit_that_goes_astray_gives_way_to_the_tested_weights(log, tmp_path, kind, fault):
    late = log.nlargest(6, "time").assign(user="newcomer", item=[f"i{4 * n}" for n in range(6)])
    data = rs.read(pd.concat([log, late]))

    @dataclass(frozen=True, kw_only=True)
    class Astray(kind):
        name = "astray"

        def fit(self, x, context):
            if len(context.data) < len(data):
                return super().fit(x, context)
            weights = np.random.default_rng(0).random((x.width, x.width), np.float32)
            if fault == "diverged":
                raise rs.TrainingError("The loss is NaN.")
            weights[:] = {"noise": weights, "collapse": weights[0], "empty": 0}[fault]
            return rs.Fitted(rs.DenseWeights(weights))

    rs.register(Astray)
    try:
        verdict = rs.compare(rs.split.by_time(data), ["astray"], trials=1, k=5, refit=False)
        verdict.save(tmp_path)
    finally:
        del rs.MODELS.registered["astray"]
    assert "went astray" in json.loads((tmp_path / "results.json").read_text())["astray"]
    assert "went astray" in (tmp_path / "report.html").read_text()
    saved = rs.load(tmp_path / "model")
    lists = saved.recommend(k=3)
    assert lists.merge(log).empty  # the test events are in the histories too
    known = lists[lists["user"] != "newcomer"]
    groups = [known[name].str[1:].astype(int) % 4 for name in ("user", "item")]
    assert (groups[0] == groups[1]).mean() > 0.8
    assert (
        ("newcomer" in saved.users) == ("1 of the users" not in verdict.astray) == (kind is rs.EASE)
    )


def test_a_sound_last_fit_is_shipped(verdict):
    assert (verdict.astray, len(verdict.recommender.data)) == ("", len(verdict.split.data))
    assert "astray" not in verdict.to_dict()


def test_a_model_that_beats_the_winner_on_the_test_set_is_named(verdict):
    best = max(verdict.tested, key=lambda each: each.metrics[verdict.objective])
    assert "On the test set" not in said(replace(verdict, results=[best, verdict["popular"]]))
    text = said(replace(verdict, results=[verdict["popular"], best]))
    assert f"On the test set, {best.name} beats popular" in text
    assert "No model was shown to beat popularity" not in text


def test_a_network_with_a_name_of_its_own_counts_as_entered(split, ticks):
    models = {"popular": slow(rs.Popular, ticks, 9), "mine": rs.CDAE}
    assert "No network finished in time" in said(rs.compare(split, models, budget="5s"))


def test_no_remedy_is_a_flag_that_the_split_refuses():
    once = pd.DataFrame({"user": [f"new{n}" for n in range(100)], "item": "i0", "step": 0})
    log = pd.concat([shop_log(users=30)[["user", "item", "step"]], once])
    verdict = rs.compare(rs.split.last_basket(log), "popular", trials=1)
    assert verdict.doubts[0].remedy == "More users who come back would help."
