"""One search: its best trial, its grid, its pruning, and what it resumes from."""

import errno
import json

import numpy as np
import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from samples import planted_log, visit_log

import recsmith as rs
from recsmith.evaluation.evaluator import Evaluator
from recsmith.models.registry import as_model
from recsmith.models.settings import Choice
from recsmith.neural.trainer import trails
from recsmith.runtime.options import Run
from recsmith.tuning import journal
from recsmith.tuning.journal import Journal
from recsmith.tuning.search import Search
from recsmith.tuning.space import Space
from recsmith.tuning.trial import Outcome, Score, Trial, TrialRunner, TrialSpec, should_prune

GRID = {"l2": [1, 10, 100], "dropout": [0, 0.1]}


@pytest.fixture
def split(data):
    return rs.split.holdout(data)


@pytest.fixture
def opened(split, tmp_path):
    """Starts a search as a new process would."""

    def search(model=None, split=split, seed=0, k=20, repeats=False, shape=(9, 9), **space):
        runner = TrialRunner(Evaluator(split, repeats), k, Run(seed=seed), shape)
        space = Space.of(model or rs.EASE(), split, False, **space)
        return Search(space, seed, Journal(runner, tmp_path / "state"))

    return search


def finish(search, quality, asked=None, groups=(), **details):
    handle, spec = asked or search.ask(1)
    search.tell(handle, Outcome(Trial(spec.model, quality, 1, **details), groups=groups))
    return spec.model


def test_the_best_trial_is_the_first_of_the_highest_and_is_what_the_next_must_beat(opened):
    search = opened()
    finish(search, None)
    assert (search.best, search.ask(1)[1].best) == (None, (-1, ()))
    finish(search, 0.2, groups=(0.1, 0.3))
    best = finish(search, 0.5, groups=(0.4, 0.6), curve={3: 0.5})
    for quality in 0.5, 0.3, None:
        finish(search, quality)
    for each in search, opened():
        spec = each.ask(1)[1]
        assert (each.best.model, spec.best, spec.best_curve) == (best, (0.5, (0.4, 0.6)), {3: 0.5})


@pytest.mark.parametrize("change", ["data", "split", "seed", "k", "repeats", "shape", "version"])
def test_only_the_same_task_resumes(opened, data, monkeypatch, change):
    finish(opened(), 0.1)
    assert len(opened().trials) == 1
    if change == "version":
        monkeypatch.setattr(journal, "version", lambda name: "99")
    other = {
        "data": {"split": rs.split.holdout(planted_log(users=150))},
        "split": {"split": rs.split.holdout(data, seed=1)},
        "seed": {"seed": 1},
        "k": {"k": 5},
        "repeats": {"repeats": True},
        "shape": {"shape": (9, 10)},
    }
    assert not opened(**other.get(change, {})).trials


def test_only_the_same_space_resumes(opened):
    finish(opened(), 0.1)
    assert not opened(ranges={"l2": (1, 2)}).trials
    assert not opened(rs.EASE(solver="sparse")).trials
    assert not opened(name="another").trials


@pytest.mark.parametrize("name", ["ease", "item-knn", "rp3beta", "slim", "ials", "two-tower"])
def test_the_journal_is_a_study_that_optuna_opens(opened, tmp_path, name):
    search = opened(as_model(name))
    models = [finish(search, at / 100) for at in range(14)]
    storage = JournalStorage(JournalFileBackend(str(*(tmp_path / "state").iterdir())))
    assert optuna.load_study(study_name=None, storage=storage).best_value == 0.13
    assert [each.model for each in opened(search.space.start).trials] == models


def test_a_grid_is_tried_once_each_across_overlaps_failures_and_a_kill(opened):
    first = opened(grid=GRID)
    asked = [first.ask(1) for _ in range(6)]
    assert first.exhausted and len({spec.model for _, spec in asked}) == 6
    kept = [finish(first, 0.1, asked[at]) for at in (4, 1)]
    finish(first, None, asked[0], error="It failed.")
    finish(first, None, asked[2], cut_short=True)
    second = opened(grid=GRID)
    assert [each.model for each in second.trials] == kept
    for _ in range(4):
        assert not second.exhausted
        finish(second, 0.2)
    assert second.exhausted
    assert {each.model for each in second.trials} == {spec.model for _, spec in asked}


def test_a_kill_at_any_byte_loses_no_whole_trial(opened, tmp_path):
    search = opened()
    models = [finish(search, quality) for quality in (0.1, 0.2)]
    (file,) = (tmp_path / "state").iterdir()
    content = file.read_bytes()
    file.with_name(f"{file.name}.lock").touch()
    ends = [at + 1 for at, byte in enumerate(content) if byte == ord("\n")]
    for size in sorted({0, *ends, *(end - 1 for end in ends), *(end - 20 for end in ends)}):
        file.write_bytes(content[:size])
        whole = models[: sum(b"user_attrs" in line for line in content[:size].split(b"\n")[:-1])]
        added = finish(opened(), 0.3)
        assert [each.model for each in opened().trials] == [*whole, added]


def test_a_full_disk_costs_one_warning(opened, monkeypatch, caplog):
    def full(self, logs):
        raise OSError(errno.ENOSPC, "No space left on device")

    search = opened()
    finish(search, 0.1)
    with monkeypatch.context() as patch:
        patch.setattr(JournalFileBackend, "append_logs", full)
        finish(search, 0.2)
        finish(search, 0.3)
    assert (search.quality, caplog.text.count("No space"), len(opened().trials)) == (0.3, 1, 1)


def test_a_file_with_other_content_costs_a_warning(opened, tmp_path, caplog):
    finish(opened(), 0.1)
    next((tmp_path / "state").iterdir()).write_text(json.dumps(["other"]) + "\n")
    finish(search := opened(), 0.2)
    assert (len(search.trials), caplog.text.count("Going on without")) == (1, 1)


def test_trials_of_a_users_object_are_not_kept(opened, tmp_path):
    class Mine:
        def fit(self, x): ...
        def score(self, x): ...

    finish(opened(as_model(Mine())), 0.1)
    assert not (tmp_path / "state").exists()


def test_optuna_prints_nothing_and_keeps_its_verbosity(data, tmp_path, caplog, recwarn):
    optuna.logging.enable_propagation()
    try:
        rs.tune(rs.EASE, data, 12, checkpoints=tmp_path / "state")
        rs.tune(rs.EASE, data, grid=GRID)
        should_prune([0.0] * 20, [0.0] * 20)
    finally:
        optuna.logging.disable_propagation()
    assert not [record for record in caplog.records if record.name.startswith("optuna")]
    assert not [each for each in recwarn if "optuna" in each.category.__module__ + each.filename]
    assert optuna.logging.get_verbosity() == optuna.logging.INFO
    assert not (tmp_path / "state").exists()


def test_pruning_stops_the_clearly_worse_and_seldom_an_equal():
    random = np.random.default_rng(0)

    def pruned(gap):
        bests = random.uniform(0.2, 0.4, (100, 20))
        return sum(should_prune(b + random.normal(gap, 0.01, 20), b) for b in bests)

    assert (pruned(-0.02), pruned(0.02)) == (100, 0)
    assert pruned(0) <= 6


def test_a_pruned_trial_ranks_fewer_users_and_stays_behind_the_best(monkeypatch):
    split = rs.split.holdout(planted_log(users=3000)[["user", "item"]])
    evaluator, ranked, ndcg = Evaluator(split, max_users=3000), [], Evaluator.ndcg
    monkeypatch.setattr(Evaluator, "ndcg", lambda *a: ranked.append(len(a[-1])) or ndcg(*a))
    runner = TrialRunner(evaluator, 20, Run(), split.data.shape)
    search = Search(Space.of(rs.EASE(popularity_power=0), split, False), 0, Journal(runner, None))
    handle, spec = search.ask(1e9)
    search.tell(handle, runner.run(spec, runner.context.executor))
    weak = spec._replace(model=rs.PureSVD(factors=1))
    truth = runner.run(weak, runner.context.executor).trial.quality
    outcome = runner.run(weak._replace(best=search.ask(1)[1].best), runner.context.executor)
    assert ranked == [len(evaluator.users), len(evaluator.users), 1000]
    assert outcome.trial.quality == pytest.approx(truth, abs=0.02)
    assert outcome.trial.quality < search.quality and outcome.ranker is None


def test_settings_that_need_no_fit_are_tuned_on_one_fit(monkeypatch):
    split, fits, fit = rs.split.next_event(visit_log(600)), [], rs.ItemKNN.fit
    monkeypatch.setattr(rs.ItemKNN, "fit", lambda *each: fits.append(each) or fit(*each))
    runner = TrialRunner(Evaluator(split, repeats=True), 3, Run(), split.data.shape)
    # No visit has an item twice, so any bonus for own items does harm.
    spec = TrialSpec(rs.ItemKNN(own_bonus=1), {"own_bonus": Choice((0, 1, 2))}, Score(-1), {}, 1e9)
    tuned = runner.run(spec, runner.context.executor).trial
    assert (tuned.model.own_bonus, len(fits)) == (0, 1)
    assert tuned.quality == pytest.approx(
        rs.evaluate(tuned.model, split, 3, repeats=True).metrics["ndcg@3"]
    )


def test_a_training_stops_a_tenth_behind_where_its_rival_was_by_then():
    rival = {1: 0.1, 4: 0.2, 9: 0.9}
    assert trails(dict.fromkeys([1, 2, 3, 4], 0.17), rival)
    assert not trails(dict.fromkeys([1, 2, 3, 4], 0.19), rival)
    assert not trails(dict.fromkeys([2, 3, 4], 0.01), rival)
