"""The approximate index."""

from dataclasses import replace

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from samples import random_log

import recsmith as rs
from recsmith.runtime import extras


@pytest.fixture(
    scope="module",
    params=[rs.IALS(factors=12, epochs=3, trend=0.5), rs.CDAE(hidden=12, epochs=2, trend=0.5)],
    ids=lambda m: m.name,
)
def pair(request):
    log = random_log(1500, 9000, 45_000)
    exact = rs.fit(request.param, log.assign(time=1_700_000_000 + 200 * np.arange(len(log))))
    return exact, exact.indexed(0.9)


def test_recall_is_as_measured_and_scores_are_exact(pair, tmp_path):
    exact, indexed = pair
    indexed.save(tmp_path / "model")
    loaded = rs.load(tmp_path / "model")
    both = loaded.recommend().merge(truth := exact.recommend(), on=["user", "item"])
    assert len(both) / len(truth) == pytest.approx(loaded.index_recall, abs=0.03)
    assert loaded.index_recall >= 0.9
    assert loaded.ranker.scorer.index.probes < loaded.ranker.scorer.index.lists
    np.testing.assert_allclose(both["score_x"], both["score_y"], rtol=1e-3, atol=1e-6)
    assert exact.index_recall is loaded.indexed(None).index_recall is None


@pytest.mark.parametrize("every", [2, 40, 2000])
def test_filters_hold_and_lists_stay_full(pair, every):
    exact, indexed = pair
    allowed, users = exact.items.to_list()[::every], exact.users.to_list()[:100]
    truth, found = (each.recommend(users, allow=allowed) for each in pair)
    assert len(found) == len(truth)
    assert set(found["item"]) <= set(allowed)
    assert len(found.merge(truth, on=["user", "item"])) > 0.85 * len(truth)
    assert indexed.recommend(users, exclude=truth).merge(truth, on=["user", "item"]).empty


def test_the_few_items_with_the_largest_bias_are_found():
    data = rs.read(random_log(1500, 9000, 45_000))
    for seed in range(4):
        assert rs.fit(rs.CDAE(hidden=12, epochs=1), data, seed=seed).indexed(0.9).index_recall > 0.9


def test_without_faiss_the_model_searches_exactly(pair, monkeypatch):
    exact, indexed = pair
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    scorer = replace(indexed.ranker.scorer, index=replace(indexed.ranker.scorer.index))
    assert_frame_equal(
        replace(indexed, ranker=replace(indexed.ranker, scorer=scorer)).recommend(),
        exact.recommend(),
    )
    with pytest.raises(rs.MissingExtraError, match="faiss-cpu"):
        exact.indexed()


def test_a_bonus_for_own_items_does_not_hide_the_recall_of_the_index():
    model = rs.PureSVD(factors=32, own_bonus=1)
    exact = rs.fit(model, random_log(1500, 9000, 45_000), repeats=True)
    truth, found = (each.recommend(repeats=False) for each in (exact, exact.indexed(0.9)))
    assert len(found.merge(truth, on=["user", "item"])) > 0.9 * len(truth)
