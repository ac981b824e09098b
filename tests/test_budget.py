"""How a budget is spent: the portfolio, and the network that gets its time."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from samples import planted_log, quick, random_log, visit_log

import recsmith as rs
from recsmith.models import portfolio
from recsmith.models.base import FitContext
from recsmith.models.settings import Choice, settings_of
from recsmith.neural.steps import Steps
from recsmith.runtime import clock
from recsmith.tuning import sampling, scheduler
from recsmith.tuning.space import Space


def test_every_record_of_the_portfolio_is_of_settings_that_are_searched():
    for entry in portfolio.load().values():
        assert entry["shape"].keys() == portfolio.WEIGHTS.keys()
        for name, record in entry["models"].items():
            declared = settings_of(type(rs.MODELS[name](**record["settings"])))
            for setting, value in record["settings"].items():
                search = declared[setting].search
                is_listed = isinstance(search, Choice)
                assert value in search.values if is_listed else search.low <= value <= search.high


def test_a_log_takes_the_settings_of_the_nearest_shape(monkeypatch):
    visits, plain = rs.split.auto(visit_log()), rs.split.auto(random_log(300, 50, 3000))

    def entry(split, l2):
        records = {"ease": {"quality": 0.2, "seconds": 1, "settings": {"l2": l2, "trend": 0.3}}}
        records["popular"] = {"quality": 0.05, "seconds": 1, "settings": {}}
        return {"shape": portfolio.shape_of(split, False), "models": records}

    monkeypatch.setattr(portfolio, "load", lambda: {"a": entry(visits, 11), "b": entry(plain, 22)})
    priors = portfolio.priors(plain, False)
    assert (priors["ease"].quality, priors["popular"].quality) == pytest.approx((1, 0.25))
    first = Space.of(rs.EASE(), plain, False, prior=priors["ease"]).first_models
    assert [(model.l2, model.trend) for model in first] == [(22, 0), (500, 0), (11, 0)]
    tried = rs.compare(visits, ["ease"], trials=2)["ease"].trials
    assert [trial.model.l2 for trial in tried] == [11, 500]
    assert rs.compare(visits, [rs.EASE(l2=7)], trials=1)["ease"].model.l2 == 7


def test_a_network_given_no_settings_takes_those_of_a_log_that_is_alike(monkeypatch, tmp_path):
    data = rs.read(planted_log())
    record = {"quality": 0.2, "seconds": 1, "settings": {"factors": 12, "trend": 0.3}}
    shape = portfolio.shape_of(rs.split.holdout(data), False)
    entry = {"shape": shape, "models": {"two-tower": record}}
    monkeypatch.setattr(portfolio, "load", lambda: {"a": entry})
    monkeypatch.setattr("recsmith.neural.trainer.has_stalled", lambda *_: True)
    rs.fit("two-tower", data).save(tmp_path / "model")
    fitted = rs.load(tmp_path / "model")
    assert (fitted.model.factors, fitted.model.trend) == (12, 0)
    assert rs.fit(rs.TwoTower(loss="bpr"), data).model.factors == 128
    shape["items"] += 3
    assert rs.fit("two-tower", data).model.factors == 128
    assert rs.fit(fitted.model, data).model.factors == 12


@pytest.fixture
def slow_steps(monkeypatch):
    """A clock that only moves by a second for each step of a training."""
    now, step = [0.0], Steps._step

    def slowly(*arguments):
        now[0] += 1
        return step(*arguments)

    monkeypatch.setattr(clock.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(Steps, "_step", slowly)
    return now


def networks():
    @dataclass(frozen=True, kw_only=True)
    class Second(rs.CDAE):
        name = "second"

    model = replace(quick(rs.CDAE), epochs=None, batch_size=16)
    return [model, Second(**model.settings)]


def test_one_network_converges_where_two_could_not(slow_steps):
    split = rs.split.holdout(planted_log())
    rs.evaluate(networks()[0], split)
    one, slow_steps[0] = slow_steps[0], 0
    verdict = rs.compare(split, networks(), budget=3 * one)
    assert any(
        each.is_network and each.tests and not each.best_trial.cut_short for each in verdict.results
    )
    assert slow_steps[0] <= 3 * one * 1.05


def test_a_network_that_cannot_converge_is_stopped_at_once_and_says_what_it_needs(slow_steps):
    split = rs.split.holdout(planted_log())
    verdict = rs.compare(split, networks()[:1], budget=150)
    needed = verdict["cdae"].seconds_needed
    assert verdict["cdae"].model is None and slow_steps[0] < 15 < 150 < needed
    assert rs.compare(split, networks()[:1], budget=needed)["cdae"].tests


def test_a_sample_gets_a_penalty_in_step_with_the_root_of_its_share():
    data = rs.read(planted_log())
    sampled = rs.EASE(l2=80).fit_to(FitContext(data, user_share=0.25)).scorer
    np.testing.assert_array_equal(
        sampled.weights, rs.EASE(l2=40).fit_to(FitContext(data)).scorer.weights
    )


def test_a_log_that_the_budget_bears_is_not_sampled():
    split = rs.split.holdout(planted_log())
    assert sampling.with_affordable_validation(split, 1) is split


@pytest.mark.parametrize("kind", [rs.split.holdout, rs.split.by_time])
def test_a_large_log_is_tuned_on_growing_samples_and_tested_whole(monkeypatch, kind):
    monkeypatch.setattr(sampling, "EVENTS_PER_SECOND", 0)
    monkeypatch.setattr(sampling, "MIN_EVENTS", 6000)
    monkeypatch.setattr(sampling, "MIN_SAMPLE_EVENTS", 800)
    monkeypatch.setattr(scheduler, "MAX_TRIALS", 3)
    log = random_log(3000, 60, 30_000)
    split = kind(log.assign(time=1_700_000_000 + 1000 * np.arange(len(log))))
    fits, fit = [], rs.EASE.fit

    def recorded(model, x, context):
        fits.append((len(context.data), model.l2))
        return fit(model, x, context)

    monkeypatch.setattr(rs.EASE, "fit", recorded)
    verdict = rs.compare(split, [rs.EASE(l2=100)], budget="1h")
    sizes, penalties = np.array(list(dict.fromkeys(fits))).T
    assert sizes[:2] == pytest.approx([1100, 5400], rel=0.15)
    assert sizes[2:].tolist() == [len(split.train), len(split.data)]
    assert penalties[1] / penalties[0] == pytest.approx(5**0.5) and penalties[2] == 100
    assert verdict["ease"].model.l2 == 100
    assert verdict.to_dict()["tuned_on"] == 6000 / len(split.train)
    assert "% of the users" in str(verdict)
