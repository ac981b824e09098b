from dataclasses import replace

import numpy as np
import pytest
import torch
from samples import quick, random_log, scores_of

import recsmith as rs
from recsmith.neural.adam import Adam, Group
from recsmith.neural.batches import Batches

CPU = torch.device("cpu")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def x():
    torch.manual_seed(0)
    return rs.Popular().weighting.matrix(
        rs.read(random_log(50, 40, 500, weights=True), weight_col="weight")
    )


def test_an_epoch_has_every_row_once(x):
    batches = list(Batches(x, 16, CPU))
    users, rows = (
        torch.cat([b.users for b in batches]),
        torch.cat([b.dense(x.width) for b in batches]),
    )
    assert max(len(batch.users) for batch in batches) <= 16
    assert np.array_equal(rows[users.argsort()], x.to_dense())


def test_adam_equals_pytorchs_and_leaves_untouched_rows_alone():
    torch.manual_seed(0)
    start, rows = torch.randn(6, 3), torch.tensor([4, 1])
    dense, sparse, reference = (start.clone().requires_grad_() for _ in range(3))
    ours, theirs = (
        Adam([Group([dense, sparse], 0.02)], 0.1),
        torch.optim.AdamW([reference], 0.1, weight_decay=0.2),
    )
    for _ in range(5):
        theirs.zero_grad()
        for table in (dense, sparse, reference):
            torch.nn.functional.embedding(
                rows, table, sparse=table is sparse
            ).sin().sum().backward()
        ours.step()
        theirs.step()
    torch.testing.assert_close(dense, reference)
    torch.testing.assert_close(sparse[rows], reference[rows])
    assert torch.equal(sparse[[0, 2, 3, 5]], start[[0, 2, 3, 5]])


def test_without_epochs_it_finds_them_and_then_trains_on_everything(data):
    found = rs.fit(replace(quick(rs.CDAE), epochs=None), data)
    assert found.model.epochs > 1
    assert np.array_equal(scores_of(found), scores_of(rs.fit(found.model, data)))


def test_divergence_is_an_error(data):
    with pytest.raises(rs.TrainingError, match="lower its learning_rate"):
        rs.fit(replace(quick(rs.CDAE), learning_rate=1e30, activation="identity"), data)


def test_training_leaves_pytorch_as_it_was(data):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        rs.fit(rs.CDAE(epochs=1), data, threads=1)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == threads


def test_a_missing_device_is_named(data):
    with pytest.raises(rs.SettingError, match="--device cpu"):
        rs.fit(rs.CDAE(epochs=1), data, device="cuda:99")
