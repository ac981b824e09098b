import multiprocessing
import os

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from samples import random_log

import recsmith as rs
from recsmith.kernels import regressions
from recsmith.kernels.csr import CSR
from recsmith.kernels.device_algebra import DeviceAlgebra
from recsmith.kernels.inverse import HostAlgebra, invert_negated
from recsmith.kernels.topk import Scales
from recsmith.runtime.executor import SERIAL
from recsmith.scoring import embedding
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.encoders import Layer, Layers
from recsmith.scoring.linear import DenseWeights, SparseWeights
from recsmith.scoring.on_device import OnDevice
from recsmith.scoring.ranker import top
from recsmith.scoring.scorer import EVERYTHING, Request

seeds = st.integers(0, 10**6)


def whole_numbers(rng, shape, density):
    """Small whole numbers add up exactly and tie often."""
    return (rng.integers(-2, 4, shape) * (rng.random(shape) < density)).astype(np.float32)


def scorers(weights):
    identity = np.eye(len(weights), dtype=np.float32)
    return (
        DenseWeights(weights),
        OnDevice(lambda request: torch.from_numpy(request.matrix.to_dense() @ weights)),
        SparseWeights(CSR.from_dense(weights)),
        Embedding(Layers((Layer(weights),)), identity),
    )


@given(
    seeds,
    st.integers(1, 400),
    st.integers(1, 120),
    st.sampled_from([0.01, 0.1, 0.9]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_every_scorer_ranks_like_a_stable_sort(seed, items, k, density, masked, listed, trended):
    rng = np.random.default_rng(seed)
    weights = whole_numbers(rng, (items, items), density)
    histories = np.abs(whole_numbers(rng, (6, items), density))
    blocked, candidates = rng.random((2, 6, items)) < [[[0.2]], [[0.5]]]
    allowed = rng.random(items) < 0.6 if masked else EVERYTHING
    trend = Scales(*rng.choice([0.5, 1, 2], (2, items)).astype(np.float32)) if trended else None
    rows = [CSR.from_dense(each.astype(np.float32)) for each in (histories, blocked, candidates)]
    request = Request.of_matrix(rows[0])._replace(
        blocked=rows[1], allowed=allowed, candidates=rows[2] if listed else None
    )
    scores = histories @ weights
    scores *= np.where(scores > 0, *trend) if trended else 1
    is_open = ~blocked & (allowed if masked else True) & (candidates if listed else True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(embedding, "SCORES_PER_TILE", 6 * 70)
        for scorer in scorers(weights):
            found, values = top(scorer, request, k, trend)
            for row in range(6):
                expected = [i for i in np.argsort(-scores[row], kind="stable") if is_open[row, i]][
                    :k
                ]
                assert found[row][found[row] >= 0].tolist() == expected
                assert values[row, : len(expected)].tolist() == scores[row, expected].tolist()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("others", [0, 1])
def test_a_score_that_is_not_finite_is_an_error(bad, others):
    weights = np.full((200, 200), others, np.float32)
    weights[0, 150] = bad
    own = CSR.from_pairs([0], [0], (1, 200))
    for scorer in scorers(weights):
        with pytest.raises(rs.TrainingError, match="NaN or infinite"):
            top(scorer, Request.of_matrix(own), 3)


@given(seeds, st.integers(1, 9), st.integers(1, 300), st.integers(0, 60), st.booleans())
def test_rows_agree_with_dense_arithmetic(seed, height, width, size, add):
    rng = np.random.default_rng(seed)
    combine, made = np.add if add else np.maximum, []
    for _ in range(2):
        row = rng.integers(height, size=size)
        column = rng.integers(width, size=size)
        value = rng.integers(1, 9, size)
        dense = np.zeros((height, width))
        combine.at(dense, (row, column), value)
        made.append((CSR.from_pairs(row, column, dense.shape, value, add=add), dense))
    (a, dense_a), (b, dense_b) = made
    assert np.array_equal(a.to_dense(), dense_a)
    assert np.array_equal(a.transposed().to_dense(), dense_a.T)
    assert np.array_equal(a.union(b, add).to_dense(), combine(dense_a, dense_b))
    assert np.array_equal(
        a.take([height - 1, -1, 0]).to_dense(), dense_a[[-1, 0, 0]] * [[1], [0], [1]]
    )
    row, column = np.indices(dense_a.shape).reshape(2, -1)
    assert np.array_equal(np.append(a.values, 0)[a.find(row, column)], dense_a.ravel())


ALGEBRAS = pytest.mark.parametrize(
    ("algebra", "convert"),
    [(HostAlgebra(SERIAL), np.array), (DeviceAlgebra("cpu", SERIAL), torch.tensor)],
    ids=["blas", "pytorch"],
)


@ALGEBRAS
@pytest.mark.parametrize("n", [1, 2, 31, 32, 33, 65, 150])
def test_inverse(n, algebra, convert, monkeypatch):
    monkeypatch.setattr(algebra, "block", 32)
    monkeypatch.setattr(algebra, "band", 21)
    factor = np.random.default_rng(n).normal(size=(n, n + 5))
    matrix = factor @ factor.T + np.eye(n)
    lower = convert(np.tril(matrix))
    assert invert_negated(lower, algebra)
    algebra.mirror(lower, -np.ones(n), np.arange(n))
    np.testing.assert_allclose(lower, np.linalg.inv(matrix) * np.arange(n), atol=1e-9)


@ALGEBRAS
@pytest.mark.parametrize("bad", [np.nan, 5.0])
def test_inverse_reports_failure(bad, algebra, convert):
    assert not invert_negated(convert([[1, 0], [bad, 1]]), algebra)


@pytest.mark.parametrize(
    "model",
    [rs.ItemKNN(), rs.IALS(epochs=2), rs.SLIM(), rs.EASE(solver="sparse", neighbours=20)],
    ids=str,
)
def test_results_do_not_depend_on_the_number_of_threads(model):
    data = rs.read(random_log(1500, 700, 15_000))
    one, three = (rs.fit(model, data, threads=n).recommend(threads=n) for n in (1, 3))
    assert_frame_equal(one, three, check_exact=True)


def count_recommendations(log):
    return len(rs.fit(rs.EASE(), log).recommend(k=2))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_works_after_a_fork():
    log = random_log(900, 600, 9000)
    expected = count_recommendations(log)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_recommendations, (log,)).get(timeout=120) == expected


@given(seeds, st.integers(0, 20))
def test_a_local_gram_matrix_is_exact_whichever_items_are_the_head(seed, head_users):
    rng = np.random.default_rng(seed)
    x = np.abs(whole_numbers(rng, (30, 12), rng.random(12)))
    items = rng.permutation(12)[: rng.integers(1, 13)].astype(np.int32)
    scratch = np.full(30, -1, np.int32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(regressions, "HEAD_USERS", head_users)
        source = regressions._source(CSR.from_dense(x), SERIAL)
    regressions._count_local_gram(source, items, scratch, gram := np.zeros((len(items),) * 2))
    assert np.array_equal(np.tril(gram), np.tril(x[:, items].T @ x[:, items]))
    assert (scratch == -1).all()
