"""The two-tower model: its theory, its inputs, its losses and its sequences."""

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from samples import GROUPS, every_device, matrix_of, planted_items, scores_of, weights_of

import recsmith as rs
from recsmith.kernels.csr import CSR
from recsmith.models.base import FitContext
from recsmith.neural.batches import Batch, Batches, unit_length
from recsmith.neural.config import SequenceConfig
from recsmith.neural.products import bag_product
from recsmith.neural.towers import objectives
from recsmith.neural.towers.baskets import Baskets
from recsmith.neural.towers.sequences import SequenceEncoder
from recsmith.scoring.scorer import Request

SMALL = {"factors": 8, "epochs": 25, "batch_size": 64, "learning_rate": 0.02, "layers": 1}
LOSSES = ["mse", "bce", "bpr", "contrastive", "softmax"]
PEOPLE = pd.DataFrame({"user": [f"u{n}" for n in range(260)], "club": np.resize(list("wxyz"), 260)})


def share_in_own_group(lists):
    user, item = (lists[column].str[1:].astype(int) for column in ("user", "item"))
    return (user % GROUPS == item % GROUPS).mean()


@pytest.fixture(scope="module")
def described(log):
    vectors = list(np.eye(GROUPS)[np.arange(60) % GROUPS])
    return rs.read(log, items=planted_items().assign(vector=vectors), users=PEOPLE)


@pytest.mark.parametrize("loss", ["mse", "bce", "bpr"])
def test_mf_is_the_two_tower_model_of_ids(data, loss):
    mf = rs.MF(loss=loss, factors=6, epochs=4)
    towers = rs.TwoTower(user_input="id", item_input="id", **mf.settings)
    fitted = rs.fit(mf, data)
    assert np.array_equal(scores_of(fitted), scores_of(rs.fit(towers, data)))
    users, items = fitted.user_vectors(), fitted.item_vectors()
    expected = (users.values @ items.values.T)[np.argsort(data.users.find(users.ids))]
    np.testing.assert_allclose(
        scores_of(fitted)[:, data.items.find(items.ids)], expected, atol=1e-5
    )


def test_a_linear_profile_tower_is_asymmetric_svd(data):
    fitted = rs.fit(rs.TwoTower(**SMALL, loss="mse"), data)
    x, s = matrix_of(data), weights_of(fitted)
    np.testing.assert_allclose(
        scores_of(fitted), x / np.sqrt(x.sum(1, keepdims=True)) @ s, atol=1e-4
    )
    assert np.linalg.matrix_rank(s, tol=1e-4) <= 8
    assert not np.allclose(s, s.T, atol=1e-2)


@pytest.mark.parametrize("sampled", [1024, 12])
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_learns_from_all_items_or_a_sample(data, loss, sampled):
    fitted = rs.fit(rs.TwoTower(**SMALL, loss=loss, sampled=sampled), data)
    assert share_in_own_group(fitted.recommend(k=3)) > 0.85


TOWERS = [
    {"user_input": "features", "item_input": "features"},
    {"user_input": "id", "item_input": "profile", "item_hidden": 16},
    {"user_input": "id+profile+features", "user_hidden": (16, 12), "tied": False, "sampled": 12},
    {"user_input": ["sequence", "profile", "id"], "length": 4},
    {"user_input": "sequence", "sequence": "gru", "loss": "contrastive", "sampled": 12},
    {"user_input": "sequence,features", "sequence": "lstm", "item_input": "id", "loss": "bpr"},
]


@every_device
@pytest.mark.parametrize("settings", TOWERS, ids=str)
def test_inputs_combine_and_are_saved(described, settings, device, tmp_path):
    fitted = rs.fit(rs.TwoTower(**SMALL | settings), described, device=device)
    assert share_in_own_group(fitted.recommend(described.users.to_list(), k=3)) > 0.8
    fitted.save(tmp_path / "model")
    assert np.array_equal(scores_of(rs.load(tmp_path / "model")), scores_of(fitted))


@torch.no_grad()
def scores_in_pytorch(network, batch):
    device = batch.items.device
    items = network.items.finish(network.items.inputs(None, device))
    table = items if network.history is None else network.history.weight
    sums = network.users.inputs(batch.users, device)
    if network.config.sequence is not None:
        sums = sums + network.sequence.last_states(batch, table)
        batch = batch.with_values(torch.ones_like(batch.values))
    if network.profile:
        sums = sums + bag_product(unit_length(batch), table)
    bias = 0 if network.item_bias is None else network.item_bias.weight[:, 0]
    return network.users.finish(sums) @ items.T + bias


@pytest.mark.parametrize("settings", TOWERS, ids=str)
def test_the_served_scores_are_the_networks(described, settings):
    model = rs.TwoTower(**SMALL | settings)
    x = model.training_matrix(model.weighting.matrix(described), FitContext(described))
    network, users = (
        model.build(x, FitContext(described)).eval(),
        np.arange(x.n_rows, dtype=np.int32),
    )
    expected = scores_in_pytorch(network, Batch.of(x, torch.from_numpy(users).long()))
    for scorer in (network.scorer(), network.on_device()):
        np.testing.assert_allclose(scorer.scores(Request.of_matrix(x, users)), expected, atol=2e-4)


def step_scores(seed=0):
    torch.manual_seed(seed)
    owned = torch.tensor([[True, False, False, True], [True, True, True, True]])
    events = Batch.of(CSR.from_dense(owned.float().numpy()), torch.arange(2))
    scores = torch.randn(2, 4, dtype=torch.float64)
    events = events.with_values(events.values.double())
    return objectives.Scores(events, scores[owned], scores, owned)


def test_losses_are_their_formulas_and_skip_the_users_own_items():
    given, softplus = step_scores(), torch.nn.functional.softplus
    s, first = given.negatives, given.positives[:2]
    expected = {
        objectives.bce: softplus(-given.positives).sum() + softplus(s[0, 1:3]).sum(),
        objectives.mse: (((given.positives - 1) ** 2).sum() + (s[0, 1:3] ** 2).sum()) / 2,
    }
    for objective, value in expected.items():
        assert objective(given, 1).item() == pytest.approx(value.item())
    assert objectives.bpr(given, 40_000).item() == pytest.approx(
        softplus(s[0, 1:3] - first[:, None]).sum().item() / 4, rel=0.03
    )


@pytest.mark.parametrize("loss", ["contrastive", "softmax"])
def test_a_steps_loss_and_gradient_are_the_formulas(data, loss):
    model = rs.TwoTower(factors=8, loss=loss, corruption=0, temperature=0.5, tied=True)
    network = model.build(data.pairs, FitContext(data)).double()
    batch = next(iter(Batches(data.pairs, 20, torch.device("cpu"))))
    batch = batch.with_values(batch.values.double())
    own, items = batch.dense(data.pairs.width), F.normalize(network.items.ids.weight)
    scores = F.normalize(own @ items) @ items.T / 0.5 + network.item_bias.weight.T
    others = (scores.exp() * (1 - own)).sum(1, keepdim=True)
    rivals = scores.exp() if loss == "contrastive" else (scores.exp() * own).sum(1, keepdim=True)
    expected = -((scores - (others + rivals).log()) * own).sum() / len(own)
    found, weights = network.loss(batch), [network.items.ids.weight, network.item_bias.weight]
    assert found.item() == pytest.approx(expected.item())
    torch.testing.assert_close(*(torch.autograd.grad(each, weights) for each in (found, expected)))


def test_a_step_touches_only_its_own_rows_of_a_large_catalogue():
    data = rs.read({"user": np.arange(40_000) // 4, "item": np.arange(40_000)})
    network = rs.TwoTower(factors=4, sampled=50).build(data.pairs, FitContext(data))
    network.loss(next(iter(Batches(data.pairs, 10, torch.device("cpu"))))).backward()
    assert all(weights.grad is None for weights in network.parameters())
    assert len(network.items.ids.taken[0]) <= 40 + 50


@pytest.mark.parametrize("kind", ["attention", "gru", "lstm"])
def test_a_state_depends_on_no_later_event_and_no_other_user(kind):
    encoder, table = SequenceEncoder(SequenceConfig(kind, 8, 2, 2, 10)), torch.randn(9, 8)

    def states(*rows):
        flat = np.concatenate(rows)
        histories = CSR.from_lengths([len(row) for row in rows], flat, np.arange(len(flat)), 9)
        return encoder(Baskets.of(Batch.of(histories, torch.arange(len(rows)))), table).detach()

    np.testing.assert_allclose(states([7, 8], [1, 2, 3, 4, 5])[2:5], states([1, 2, 3]), atol=1e-5)
    encoder = SequenceEncoder(SequenceConfig(kind, 8, 2, 2, 30))
    rows = [[1], [2, 3] * 20, [4, 5, 6], [7] * 9]  # padded in different groups, and one cut in two
    np.testing.assert_allclose(states(*rows), np.vstack([states(row) for row in rows]), atol=1e-5)
    np.testing.assert_allclose(states(rows[1])[10:], states(rows[1][10:]), atol=1e-5)
    assert not np.allclose(states([1, 2, 3])[-1], states([3, 1, 2])[-1], atol=1e-3)


@pytest.fixture(scope="module")
def walks():
    """Everyone walks along a ring, so only order tells forwards from backwards."""
    rows = [(user, (7 * user + step) % 30, step) for user in range(150) for step in range(6)]
    return pd.DataFrame(rows, columns=["user", "item", "step"]).sample(frac=1, random_state=0)


@pytest.mark.parametrize("kind", ["attention", "gru", "lstm"])
def test_a_sequence_tower_learns_order(walks, kind):
    model, split = rs.SequenceTower(**SMALL | {"factors": 16}, sequence=kind), rs.split.auto(walks)
    assert (
        rs.evaluate(model, split, k=1).metrics["ndcg@1"]
        > 0.95
        > 0.7
        > rs.evaluate(rs.EASE(l2=5), split, k=1).metrics["ndcg@1"]
    )
    fitted = rs.fit(model, walks)
    assert fitted.recommend(histories=[[3, 4, 5], [5, 20, 21]], k=1)["item"].tolist() == [6, 22]
    assert fitted.recommend([0], [[14, 15]], k=1)["item"].tolist() == [16]


def test_compare_brings_in_what_the_data_allows(log, described, walks):
    def entered(split):
        return {name for name, kind in rs.MODELS.items() if kind.suits(split, False)} & {
            "content-knn",
            "sequence-tower",
        }

    assert entered(rs.split.holdout(log)) == set()
    assert entered(rs.split.holdout(described)) == {"content-knn"}
    assert entered(rs.split.by_time(log)) == entered(rs.split.auto(walks)) == {"sequence-tower"}


def test_someone_with_only_low_ratings_gets_the_fallback_from_mf(log):
    rated = log.assign(rating=np.where(log["user"] == "u1", 1, 5))
    assert rs.fit(rs.MF(epochs=2), rated).recommend(["u1", "u2"], k=1)["fallback"].tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize("loss", ["softmax", "contrastive"])
def test_batches_of_single_events_teach_a_sequence_nothing_and_break_nothing(loss):
    log = {"user": [*range(20), 0], "item": [*range(20), 1]}
    assert (
        len(rs.fit(rs.SequenceTower(epochs=2, batch_size=2, loss=loss), log).recommend([5])) == 10
    )


def test_features_that_are_of_no_use_fail_only_the_model_that_needs_them(log):
    data = rs.read(log, items={"item": ["i1", "i2"], "title": ["one", "two"]})
    verdict = rs.compare(data, [rs.TwoTower(epochs=2)], trials=1)
    assert verdict["two-tower"].tests
    assert "in common" in verdict["content-knn"].reason
