"""The report, lists made elsewhere, and rerunning and resuming a comparison."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from samples import planted_items, quick

import recsmith as rs
from recsmith.report import slices
from recsmith.tuning.trial import TrialRunner

NASTY = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def verdict(log):
    items = planted_items()
    split = rs.split.by_time(rs.read(log, items=items.assign(title=NASTY + items["title"])))
    theirs = rs.fit(rs.PureSVD(factors=4), split.train).recommend(k=5)
    lists = {f"$x^{NASTY}$": theirs}
    return rs.compare(
        split,
        [rs.CDAE(hidden=8), "blend"],
        trials=8,
        k=5,
        lists=lists,
        grid={"cdae": {"corruption": [0.3]}},
    )


@pytest.mark.parametrize("width", [1100, 360])
def test_the_report_in_a_browser(verdict, page, tmp_path, width):
    verdict.report(tmp_path / "report.html")
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())
    text = page.inner_text("body")
    wanted = [
        *verdict.sentences(),
        f"{NASTY}dog lead",
        "Which settings mattered",
        "Heavy",
        "Tail",
        "by epoch",
        "95% interval",
    ]
    assert [each for each in wanted if each not in text] == []
    assert page.locator("tr", has_text="Nearly the same list").locator("th").all_inner_texts() == [
        "popular"
    ]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("document.querySelector('#models').getBoundingClientRect().right") <= width
    assert (page.problems, page.locator("script").count(), len(page.asked)) == ([], 0, 1)


def test_the_report_in_the_dark_and_on_paper(verdict, page, tmp_path):
    verdict.report(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    paper = "getComputedStyle(document.body).backgroundColor"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(paper) != "rgb(255, 255, 255)"
    page.set_viewport_size({"width": 688, "height": 1000})  # A4 less its margins
    page.emulate_media(media="print")
    assert page.evaluate(paper) == "rgb(255, 255, 255)"
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert (
        page.evaluate("getComputedStyle(document.querySelector('.bar i')).borderTopWidth") != "0px"
    )


def test_a_notebook_and_a_tracker_get_no_markup_and_no_history(verdict):
    assert "<script>" not in verdict._repr_html_()
    assert verdict.winner in verdict._repr_html_()
    assert "dog lead" not in verdict.html(samples=False)


def test_lists_from_elsewhere_are_a_row_that_cannot_win(verdict):
    entry = verdict.results[-1]
    assert (entry.status, entry.validation) == ("external", None)
    assert entry.metrics["ndcg@5"] == pytest.approx(
        rs.evaluate(rs.PureSVD(factors=4), verdict.split, 5).metrics["ndcg@5"]
    )
    assert verdict.to_dict()["models"][-1]["margin"]["low"] is not None


def test_slices_add_up_to_the_whole(verdict):
    entry, slicer = verdict.results[0], slices.Slicer(verdict.folds)
    users = [each for each in slicer.by_user(entry.lists) if each.name != "Cold"]
    assert np.average([s.value for s in users], weights=[s.size for s in users]) == pytest.approx(
        entry.metrics["ndcg@5"]
    )
    found = sum(each.size * each.value for each in slicer.by_item(entry.lists))
    assert found == pytest.approx(5 * entry.metrics["precision@5"] * entry.tests[0].users)
    assert slices.overlap(np.array([[0, 1], [0, 2], [0, 3]])) == 0.5


def test_a_model_that_was_cut_short_is_not_called_worse(verdict):
    assert verdict.outcome(verdict["popular"]) == "worse"
    assert verdict.outcome(replace(verdict["popular"], status="cut short")) == "behind so far"


@pytest.mark.parametrize(
    "flags",
    [
        "--test-from 2024-02-01",
        "--split by-user --seed 3",
        "--split cold-items",
        "--test test.csv",
        "--folds 3 --metric value@5 --seeds 2",
        "--split holdout --folds 3 --metric recall",
    ],
)
def test_one_command_reruns_a_comparison(cli, log, tmp_path, flags):
    log[log.index % 5 > 0].to_csv("events.csv", index=False)
    log[::5].to_csv("test.csv", index=False)
    planted_items().to_csv("items.csv", index=False)
    log[["user"]].drop_duplicates().merge(planted_items()["item"], "cross").to_csv(
        "theirs.csv", index=False
    )
    lists = "theirs{fold}.csv" if "--folds" in flags else "theirs.csv"
    for fold in "123":
        shutil.copy("theirs.csv", f"theirs{fold}.csv")
    command = "compare events.csv --items items.csv --min-per-user 3 --trials 2"
    command += " --models ials,content-knn,blend"
    first = cli(*command.split(), *flags.split(), "--lists", lists, "--out", "run", "--json").json
    assert {each.name for each in (tmp_path / "run").iterdir()} == {
        "model",
        "report.html",
        "results.json",
    }
    assert json.loads((tmp_path / "run/results.json").read_text()) == first
    again = cli("rerun", "run/results.json", "--json").json
    assert [(m["name"], m["metrics"]) for m in again["models"]] == [
        (m["name"], m["metrics"]) for m in first["models"]
    ]
    log[log.index % 5 > 0][9:].to_csv("events.csv", index=False)
    assert "not what was compared" in cli("rerun", "run").err


def test_an_interrupted_comparison_keeps_its_finished_trials(data, tmp_path, monkeypatch):
    tried, run = [], TrialRunner.run

    def counting(self, spec, executor):
        if len(tried) == 9:
            tried.append(None)
            raise KeyboardInterrupt
        tried.append(spec.model)
        return run(self, spec, executor)

    monkeypatch.setattr(TrialRunner, "run", counting)
    options = {"models": [quick(rs.CDAE), "blend"], "trials": 4, "checkpoints": tmp_path / "state"}
    with pytest.raises(KeyboardInterrupt):
        rs.compare(data, **options)
    with next((tmp_path / "state").iterdir()).open("a") as journal:
        journal.write('\n["a line cut sh')
    verdict = rs.compare(data, **options)
    assert len(tried) - 1 == len(set(tried)) - 1 == sum(len(e.trials) for e in verdict.results) > 9
    assert not (tmp_path / "state").exists()


def test_a_grid_tries_each_point_once_and_nothing_else(cli, log):
    grid = {"l2": [1, 10, 100, 1000], "dropout": [0, 0.1, 0.3], "user_norm": [0, 0.3, 0.5]}
    trials = rs.tune(rs.EASE, log, grid=grid).trials
    assert len(trials) == len(trials.drop_duplicates(list(grid))) == 36
    assert (trials[["trend", "item_norm"]] == 0).all(axis=None)
    log.to_csv("log.csv", index=False)
    assert (
        cli(
            "tune",
            "log.csv",
            "--model",
            "ease",
            "--grid",
            "l2=1,5",
            "--grid",
            "dropout=0,0.5",
            "--json",
        ).json["trials"]
        == 4
    )
    found = cli(
        "tune", "log.csv", "--model", "ease", "--range", "l2=3:4", "--trials", "3", "--json"
    ).json
    assert 3 <= found["settings"]["l2"] <= 4
