"""Failures and rivals that must cost no finished work."""

import json
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
from samples import planted_items, quick, random_log, scores_of

import recsmith as rs
from recsmith import store
from recsmith.data.fingerprint import checkpoint_key
from recsmith.experiment import last_fit
from recsmith.neural import trainer

COMPARE = ["compare", "log.csv", "--models", "popular,ease", "--trials", "2", "--out", "run"]


def event(user):
    return {"user": [user], "item": ["i1"]}


@pytest.fixture
def saved(data, tmp_path):
    rs.fit(rs.EASE, data).save(tmp_path / "model")
    return tmp_path / "model"


def test_commands_that_change_one_model_take_turns(saved, tmp_path):
    for name in ("web", "till"):
        (tmp_path / f"{name}.csv").write_text(f"user,item\n{name},i1\n")
    (tmp_path / "items.csv").write_text("item,title\ni1,Tea\n")
    changes = [["update", saved, "web.csv"], ["update", saved, "till.csv"]]
    with store.locked(saved):
        running = [
            subprocess.Popen(
                [sys.executable, "-m", "recsmith", *change, "--out", saved],
                cwd=tmp_path,
                stderr=subprocess.PIPE,
                text=True,
            )
            for change in [*changes, ["add", saved, "--items", "items.csv"]]
        ]
        assert all("Waiting" in each.stderr.readline() for each in running)
    assert [(each.communicate() and each.returncode) for each in running] == [0, 0, 0]
    after = rs.load(saved)
    assert ("web" in after.users, "till" in after.users) == (True, True)
    assert "Tea" in after.attributes.titles.to_pylist()


@pytest.mark.parametrize(
    "change",
    [
        lambda model, log: model.update(event("late")),
        lambda model, log: model.update(log),
        lambda model, log: model.add_items({"item": ["i1"], "title": ["Tea"]}),
    ],
    ids=["update", "nothing new", "add"],
)
def test_a_change_to_a_model_that_has_been_replaced_is_refused(saved, log, change, tmp_path):
    stale = change(rs.load(saved), log)
    rs.load(saved).update(event("first")).save(saved)
    with pytest.raises(rs.StoreError, match="load it again"):
        stale.save(saved)
    assert "first" in rs.load(saved).users
    stale.save(tmp_path / "elsewhere")


def test_a_line_of_updates_and_a_whole_model_may_always_be_saved(saved):
    first = rs.load(saved)
    second = first.update(event("a"))
    third = second.update(event("b"))
    for model in (second, third, third, first, third):
        model.save(saved)
        assert len(rs.load(saved).users) == len(model.users)


@pytest.mark.parametrize("failing", ["last fit", "save", "report"])
def test_results_survive_whatever_fails_after_the_test(cli, log, tmp_path, monkeypatch, failing):
    log.to_csv("log.csv", index=False)
    there = []

    def fail(*_, **__):
        there.extend(path.name for path in (tmp_path / "run").glob("re*"))
        raise MemoryError

    owner, name = {
        "last fit": (last_fit, "fit"),
        "save": (rs.Recommender, "save"),
        "report": (rs.Verdict, "html"),
    }[failing]
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, fail)
        outcome = cli(*COMPARE)
    assert (outcome.code, "Ship ease" in outcome.out, "rerun" in outcome.err) == (1, True, True)
    assert sorted(there) == ["report.html", "results.json"][failing == "report" :]
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert ("unsaved" in results) == (failing != "report")
    assert "Resuming after 4" in cli(*COMPARE).err
    assert rs.load("run/model").name == "ease"
    assert "unsaved" not in json.loads((tmp_path / "run/results.json").read_text())


def test_python_keeps_a_verdict_whose_last_fit_failed(data, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(last_fit, "fit", lambda *_, **__: np.empty(2**60, bool))
        verdict = rs.compare(data, "ease", trials=1)
        with pytest.raises(rs.TooLargeError):
            _ = verdict.recommender
    assert "last fit failed" in caplog.text
    assert verdict.recommender.name == "ease"


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("can't allocate memory"), KeyError(1)]
)
@pytest.mark.parametrize("fits", [0, 1], ids=["in its trial", "in its test"])
def test_one_models_failure_leaves_a_verdict_among_the_others(data, error, fits):
    left = iter(range(fits))

    @dataclass(frozen=True, kw_only=True)
    class Fragile(rs.EASE):
        name = "fragile"

        def fit(self, x, context):
            if next(left, None) is None:
                raise error
            return super().fit(x, context)

    verdict = rs.compare(data, ["popular", Fragile], trials=1)
    assert (verdict.winner, verdict.recommender.name) == ("popular", "popular")
    assert verdict["fragile"].status == "failed"
    assert ("Memory ran out" in verdict["fragile"].reason) != isinstance(error, KeyError)


def test_a_folder_of_checkpoints_that_cannot_be_written_ends_nothing(data, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "SECONDS_BETWEEN_SAVES", 0)
    (tmp_path / "file").touch()
    found = rs.tune(rs.CDAE(epochs=2), data, 2, checkpoints=tmp_path / "file" / "state")
    assert found.trials["ndcg@20"].notna().all()


@pytest.mark.parametrize(
    "change",
    [
        lambda items: items.assign(shelf=np.roll(items["shelf"], 1)),
        lambda items: items.assign(colour=["red", "blue"] * 30),
    ],
    ids=["rows corrected", "a column added"],
)
def test_a_checkpoint_is_not_used_for_other_features(log, change, tmp_path, monkeypatch):
    model, save = replace(quick(rs.TwoTower), epochs=3), trainer.Checkpoint.save

    def interrupt(self, state):
        save(self, state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(trainer.Checkpoint, "save", interrupt)
        rs.fit(model, rs.read(log, items=planted_items()), checkpoints=tmp_path)
    changed = rs.read(log, items=change(planted_items()))
    resumed = rs.fit(model, changed, checkpoints=tmp_path)
    assert np.array_equal(scores_of(resumed), scores_of(rs.fit(model, changed)))


def test_the_key_of_a_checkpoint_knows_tags_by_row_and_images_by_file(log, tmp_path):
    def key(**columns):
        table = {"item": ["i0", "i1"], **columns}
        return checkpoint_key(rs.read(log, items=table, image_model="any"))

    assert key(tags=[["a", "b"], ["a"]]) != key(tags=[["a"], ["b", "a"]])
    (photo := tmp_path / "a.png").write_text("one")
    before = key(photo=[str(photo)] * 2)
    assert before == key(photo=[str(photo)] * 2)
    photo.write_text("another")
    assert before != key(photo=[str(photo)] * 2)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_under_a_cap_on_memory_the_verdict_is_among_the_models_that_fit(tmp_path):
    random_log(40_000, 12_000, 150_000).to_csv(tmp_path / "log.csv", index=False)
    command = f"{sys.executable} -m recsmith compare log.csv --trials 1 --threads 1 --out run"
    models = "popular,item-knn,ease,pure-svd,cdae --range ease.solver=exact"
    script = f"ulimit -v 1400000; {command} --models {models}"
    result = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    rows = json.loads((tmp_path / "run/results.json").read_text())["models"]
    assert {row["name"] for row in rows if row["metrics"]} == {"popular", "item-knn", "pure-svd"}
    assert all("of memory" in row["reason"] for row in rows if not row["metrics"])
