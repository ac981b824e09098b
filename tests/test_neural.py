"""The parts that networks are made of, and the trainer."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from samples import every_device, quick, random_log, scores_of
from torch.testing import assert_close

import recsmith as rs
from recsmith.neural import losses, steps, trainer
from recsmith.neural.autoencoder import AutoencoderNetwork
from recsmith.neural.batches import Batches, drop, salt
from recsmith.neural.config import AutoencoderConfig
from recsmith.neural.losses import LOSSES, SampledOutput, output_loss, sampled_zeros
from recsmith.neural.optimiser import Optimiser
from recsmith.neural.products import bag_product

CPU = torch.device("cpu")


@pytest.fixture
def x():
    torch.manual_seed(0)
    return rs.Popular().weighting.matrix(
        rs.read(random_log(50, 40, 500, weights=True), weight_col="weight")
    )


@pytest.fixture
def batch(x):
    """Padded, as a CUDA graph gets it."""
    return Batches(x, 8, CPU).padded(torch.arange(8), int(x.indptr[8]) + 7)


@every_device
def test_an_epoch_has_every_row_once_with_or_without_padding(x, device):
    batches = Batches(x, 16, torch.device(device))
    for cut in (batches.cut, lambda users, entries: batches.padded(users, entries + 5)):
        pieces = [cut(*step) for step in batches.plan()]
        users = torch.cat([b.users for b in pieces])
        rows = torch.cat([b.dense(x.width) for b in pieces])
        assert max(len(piece.users) for piece in pieces) <= 16
        assert np.array_equal(rows[users.argsort()].cpu(), x.to_dense())


def dense_loss(name, scores, target, weights):
    if name == "multinomial":
        return -(target * (scores - (weights * scores.exp()).sum(1, keepdim=True).log())).sum()
    if name == "mse":
        return (weights * (scores - target) ** 2).sum() / 2
    return torch.nn.functional.binary_cross_entropy_with_logits(
        scores, target.clamp_max(1), weights, reduction="sum"
    )


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("zeros", ["all", "none", "by column", "drawn"])
def test_fused_losses_and_gradients_equal_autograds(name, zeros, batch):
    zeros = {
        "all": None,
        "none": torch.zeros(()),
        "by column": 1 + torch.rand(40),
        "drawn": sampled_zeros(batch, 2, 40),
    }[zeros]
    target = batch.dense(40)
    weights = torch.where(target != 0, 1.0, 1.0 if zeros is None else zeros)
    leaves = inputs, outputs, bias = [
        (0.1 * torch.randn(shape)).requires_grad_() for shape in ((40, 5), (40, 5), 40)
    ]
    ours = output_loss(bag_product(batch, inputs), outputs, bias, batch, LOSSES[name], zeros)
    theirs = dense_loss(name, target @ inputs @ outputs.T + bias, target, weights) / 8
    assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    assert_close(
        torch.autograd.grad(3 * ours, leaves),
        torch.autograd.grad(3 * theirs, leaves),
        rtol=1e-3,
        atol=1e-4,
    )


def test_training_in_mixed_precision_is_as_good(data, monkeypatch):
    split = rs.split.holdout(data)
    full = rs.evaluate(quick(rs.MultVAE), split).metrics["ndcg@10"]
    monkeypatch.setattr(losses, "MIN_ROUNDED_WEIGHTS", 0)
    monkeypatch.setattr(losses, "fast_precision", lambda weights: torch.bfloat16)
    assert rs.evaluate(quick(rs.MultVAE), split).metrics["ndcg@10"] == pytest.approx(full, rel=0.03)


def test_pepper_drops_and_rescales_and_salt_adds(batch):
    clean = batch.dense(40)
    dropped = torch.stack([drop(batch, 0.3).dense(40) for _ in range(2000)])
    assert (dropped[:, clean != 0] == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert_close(dropped.mean(0), clean, rtol=0.1, atol=0)
    added = torch.stack([salt(batch, 0.2, 40).dense(40) - clean for _ in range(2000)])
    assert (added.mean(0) > 0).all()
    assert_close(added.mean(0).sum(1), 0.2 * clean.sum(1), rtol=0.1, atol=0)


def test_the_sampled_output_estimates_sums_over_all_items_without_bias():
    torch.manual_seed(0)
    x = rs.read(random_log(2000, 1000, 10_000)).pairs
    sampler = SampledOutput(x, 100)
    worth = torch.from_numpy(x.column_counts()).sqrt()
    estimates = []
    for _ in range(5):
        for batch in Batches(x, 32, CPU):
            columns, target, weights = sampler(batch)
            assert torch.equal(columns[target.items], batch.items)
            estimates.append(float((worth[columns] * weights).sum()))
    assert np.mean(estimates) == pytest.approx(float(worth.sum()), rel=0.03)


@pytest.mark.parametrize("tied", [False, True])
def test_a_sampled_step_updates_only_the_rows_that_it_touches(tied):
    torch.manual_seed(0)
    x = rs.read(random_log(2000, 1000, 10_000)).pairs
    network = rs.CDAE(hidden=4, tied=tied, sampled=10, corruption=0).network(x)
    before = {name: weights.clone() for name, weights in network.named_parameters()}
    batch, optimiser = next(iter(Batches(x, 8, CPU))), Optimiser(network, 0.1, 0.5, 10)
    network.loss(batch).backward()
    optimiser.step()
    for name, table in optimiser.tables.items():
        moved = set((table.weight != before[name]).any(1).nonzero()[:, 0].tolist())
        touched = set((batch.users if name.startswith("user") else batch.items).tolist())
        assert touched <= moved
        assert len(moved - touched) <= 10


def test_the_optimiser_equals_pytorchs_adamw(x, batch):
    ours = AutoencoderNetwork(x, AutoencoderConfig(sizes=(4, 3), bias=False))
    theirs = AutoencoderNetwork(x, ours.config)
    theirs.load_state_dict(ours.state_dict())
    fused = Optimiser(ours, 0.1, -20 * np.log(0.98), 20)
    usual = torch.optim.AdamW(theirs.parameters(), 0.1, weight_decay=0.2)
    for _ in range(5):
        usual.zero_grad()
        for network, optimiser in ((ours, fused), (theirs, usual)):
            network.loss(batch).backward()
            optimiser.step()
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-3, atol=1e-4)


def test_without_epochs_it_finds_them_and_then_trains_on_everything(data):
    found = rs.fit(replace(quick(rs.CDAE), epochs=None), data)
    assert found.model.epochs > 1
    assert np.array_equal(scores_of(found), scores_of(rs.fit(found.model, data)))


@pytest.mark.parametrize(
    "model",
    [
        rs.CDAE(activation="identity", learning_rate=1e30),
        rs.LinearAE(learning_rate=50),
        rs.MultVAE(learning_rate=1e4),
    ],
    ids=str,
)
def test_divergence_is_an_error(model, data):
    with pytest.raises(rs.TrainingError, match="lower its learning_rate"):
        rs.fit(replace(model, epochs=10, batch_size=64), data)


@pytest.mark.parametrize(("epochs", "stop_after"), [(12, 5), (None, 30), (None, -3)])
def test_an_interrupted_training_resumes_to_the_same_weights(
    epochs, stop_after, data, tmp_path, monkeypatch
):
    model, folder = replace(quick(rs.CDAE), epochs=epochs, learning_rate=0.05), tmp_path / "state"
    epoch, done, limit = steps.Steps.epoch, [], [np.inf]

    def counted(self, *arguments):
        if len(done) >= limit[0]:
            raise KeyboardInterrupt
        done.append(1)
        return epoch(self, *arguments)

    monkeypatch.setattr(steps.Steps, "epoch", counted)
    monkeypatch.setattr(trainer.Checkpoint, "is_due", lambda self, finished: self.path is not None)
    whole, total = rs.fit(model, data), len(done)
    limit[0] = total + stop_after % total
    with pytest.raises(KeyboardInterrupt):
        rs.fit(model, data, checkpoints=folder)
    limit[0] = np.inf
    assert np.array_equal(scores_of(rs.fit(model, data, checkpoints=folder)), scores_of(whole))
    assert len(done) == 2 * total
    assert not folder.exists()


def test_training_leaves_pytorch_as_it_was(data):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        rs.fit(rs.CDAE(epochs=1), data, threads=1)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("model", [rs.CDAE(epochs=1), rs.EASE()], ids=str)
def test_a_missing_device_is_named(model, data):
    with pytest.raises(rs.SettingError, match="--device cpu"):
        rs.fit(model, data, device="cuda:99")
