"""Models that are not ours: plain objects, named contenders, registered classes and plugins."""

import json
import os
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from scipy.sparse import csr_matrix

import recsmith as rs
from recsmith.models.base import FitCache
from recsmith.scoring.scorer import REGISTERED_SCORERS


class PlainEASE:
    def __init__(self, l2=20):
        self.l2, self.weights = l2, None

    def fit(self, x):
        assert isinstance(x, csr_matrix) and self.weights is None
        inverse = np.linalg.inv((x.T @ x).toarray() + self.l2 * np.eye(x.shape[1]))
        self.weights = np.eye(x.shape[1]) - inverse / np.diag(inverse)
        x.data[:] = 0  # its own copy

    def score(self, x):
        return np.asfortranarray(x @ self.weights)


class Scoring:
    def __init__(self, score):
        self.score = score

    def fit(self, x):
        pass


@pytest.fixture(scope="module")
def split(data):
    return rs.split.holdout(data)


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(rs.MODELS, "registered", dict(rs.MODELS.registered))
    yield
    REGISTERED_SCORERS.clear()


def test_an_object_is_evaluated_like_the_same_model_of_ours(split):
    mine, ours = PlainEASE(), rs.evaluate(rs.EASE(l2=20), split).metrics
    for _ in range(2):
        assert rs.evaluate(mine, split).metrics == pytest.approx(ours, abs=2e-3)
    assert rs.evaluate(PlainEASE, split).metrics == pytest.approx(ours, abs=2e-3)


def test_an_object_that_wins_is_named_and_the_best_savable_model_is_shipped(split, tmp_path):
    models = {"mine": PlainEASE(), "weak": rs.ItemKNN(neighbours=1), "popular": rs.Popular()}
    verdict = rs.compare(split, models, trials=3)
    verdict.save(tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    best = max(results["models"][1:], key=lambda row: row["validation"])
    assert [results["winner"], results["shipped"]] == ["mine", best["name"]]
    assert {row["name"] for row in results["models"]} == set(models)
    assert rs.load(tmp_path / "model").name == best["model"]
    assert "The best on validation was mine" in results["verdict"][1]  # no baseline was tuned
    assert f"is shipped: {best['name']}" in results["verdict"][-1]
    page = (tmp_path / "report.html").read_text()
    assert "mine cannot be saved" in page and "Ship mine" not in page
    again = rs.rerun(tmp_path, split)
    assert (again.winner, again["mine"].status) == ("mine", "left out")
    assert again.shipped.name == best["name"] and "Ship " not in str(again)
    again.save(tmp_path)


def test_objects_alone_are_joined_by_the_baselines_and_stay_out_of_the_blend(split):
    assert rs.compare(split, [PlainEASE()], trials=1).recommender.name in ("ease", "item-knn")
    verdict = rs.compare(split, [PlainEASE(), "popular", "blend"], trials=1)
    members = getattr(verdict["blend"].model, "members", ())
    assert len(verdict["PlainEASE"].trials) == 1 and all(each.savable for each in members)


def test_an_object_that_fails_is_a_row(split):
    verdict = rs.compare(split, {"broken": Scoring(lambda x: 1 / 0), "ease": "ease"}, trials=1)
    assert verdict.winner == "ease" and "ZeroDivisionError" in verdict["broken"].reason


def test_instances_in_a_dict_are_entered_as_given_and_names_are_tuned(data):
    split = rs.split.by_time(data)
    given = {"loose": rs.EASE(l2=5), "tight": rs.EASE(l2=500), "default": rs.RP3Beta()}
    verdict = rs.compare(split, {**given, "tuned": "ease"}, trials=4)
    for name, model in given.items():
        assert verdict[name].metrics == rs.evaluate(model, split).metrics
        assert (len(verdict[name].trials), verdict[name].status) == (1, "as given")
    assert len(verdict["tuned"].trials) == 4
    assert f"was {verdict.winner}," in " ".join(verdict.sentences())


@pytest.mark.parametrize(
    ("score", "message"),
    [
        (lambda x: np.zeros(x.shape[1]), "shape"),
        (lambda x: np.zeros(x.shape[::-1]), "shape"),
        (lambda x: x, "dense"),
        (lambda x: np.full(x.shape, np.nan), "NaN"),
        (lambda x: np.full(x.shape, -np.inf), "infinity"),
    ],
)
def test_wrong_scores_are_refused(score, message, split):
    with pytest.raises(rs.TrainingError, match=message):
        rs.evaluate(Scoring(score), split)


def test_an_object_that_cannot_be_copied_or_saved_says_so(data, tmp_path):
    rec = rs.fit(PlainEASE(), data)
    assert len(rec.recommend(histories=[["i1"]])) == 10
    with pytest.raises(rs.StoreError, match="cannot be saved"):
        rec.save(tmp_path)
    locked = PlainEASE()
    locked.lock = threading.Lock()
    with pytest.raises(rs.SettingError, match="cannot be copied"):
        rs.fit(locked, data)


def test_a_registered_scorer_sees_times_and_is_saved_under_its_tag(registry, data, tmp_path):
    @rs.register
    @dataclass(frozen=True, eq=False)
    class LatestScorer(rs.Scorer):
        tag = "latest"
        bonus: np.ndarray

        def scores(self, request):
            history, scores = request.history, np.zeros(request.matrix.shape, np.float32)
            order = history.order()
            scores[history.entries.row_numbers(), history.items[order]] = np.arange(len(order)) + 1
            return scores + self.bonus

    @rs.register
    @dataclass(frozen=True, kw_only=True)
    class Latest(rs.Model):
        name = "latest"

        def fit(self, x, context):
            return rs.Fitted(LatestScorer(np.zeros(x.width, np.float32)))

    rs.fit("latest", data, repeats=True).save(tmp_path)
    last = data.to_frame().sort_values("time", kind="stable").groupby("user")["item"].last()
    found = rs.load(tmp_path).recommend(k=1).set_index("user")["item"]
    assert found.to_dict() == last.to_dict()
    REGISTERED_SCORERS.clear()
    with pytest.raises(rs.StoreError, match="needs the scorer 'latest'"):
        rs.load(tmp_path)


def test_only_a_model_with_a_free_name_can_be_registered(registry):
    @dataclass(frozen=True, kw_only=True)
    class Other(rs.Popular):
        name = "ease"

    for kind, message in ((Other, "is taken"), (PlainEASE, "derive it"), (rs.EASE(), "derive it")):
        with pytest.raises(rs.SettingError, match=message):
            rs.register(kind)


def test_another_packages_model_works_in_the_cli(log, tmp_path):
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[recsmith.models]\nbroken = missing:Model\nridge = own_model:Ridge\n"
    )
    log.to_csv(tmp_path / "log.csv", index=False)
    log.tail(3).assign(user="new").to_csv(tmp_path / "new.csv", index=False)
    paths = [tmp_path, Path(__file__).parent.parent / "examples", *sys.path]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    for command in (
        "fit log.csv --model ridge --set l2=5 --out model",
        "update model new.csv --out model",
    ):
        arguments = [sys.executable, "-m", "recsmith", *command.split()]
        result = subprocess.run(
            arguments, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        assert "Cannot load the model broken" in result.stderr
    loaded = rs.load(tmp_path / "model")  # here the package is not installed
    assert loaded.settings["l2"] == 5 and not loaded.recommend("new")["fallback"].any()


def test_the_fit_cache_tells_one_log_from_another(data, split):
    cache, model = FitCache(), rs.EASE(l2=5)
    for each in (data, split.train):
        context = rs.FitContext(each, cache=cache)
        cached = rs.Recommender.assembled(model, context, model.fit_to(context))
        assert_frame_equal(cached.recommend(), rs.fit(model, each).recommend())


def test_masked_and_very_large_scores_rank_as_they_should(split):
    values = np.random.default_rng(0).random(len(split.train.items))
    plain, large, masked = (
        rs.evaluate(Scoring(score), split).metrics
        for score in (
            lambda x: np.tile(values, (x.shape[0], 1)),
            lambda x: np.tile(1.7e9 + values, (x.shape[0], 1)),
            lambda x: np.where(x.toarray(), -np.inf, values),
        )
    )
    assert plain == large == masked


def returning(result):
    @dataclass(frozen=True, kw_only=True)
    class Mine(rs.Model):
        name = "mine"

        def fit(self, x, context):
            return result(x.to_scipy())

    return Mine


@pytest.mark.parametrize(
    "result",
    [
        lambda x: rs.DenseWeights((x.T @ x).toarray()),
        lambda x: rs.Fitted(rs.DenseWeights(np.eye(5))),
        lambda x: rs.Fitted(rs.SparseWeights(x)),
    ],
)
def test_a_fit_that_returns_the_wrong_thing_is_refused(result, data):
    with pytest.raises(rs.TrainingError, match="of mine"):
        rs.fit(returning(result), data)


def test_a_winner_whose_scorer_cannot_be_saved_is_not_shipped(split, tmp_path):
    class Unregistered(rs.SparseWeights):
        pass

    mine = returning(lambda x: rs.Fitted(Unregistered(x.T @ x)))
    rs.compare(split, [mine, "popular"], trials=1).save(tmp_path)
    assert rs.load(tmp_path / "model").name == "popular"
    assert rs.rerun(tmp_path, split)["mine"].reason == "Its model is not registered here."
