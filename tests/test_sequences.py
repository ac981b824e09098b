"""How a sequence is trained: its examples, its loss, repeats and baskets."""

import numpy as np
import pandas as pd
import pytest
import torch
from samples import scores_of

import recsmith as rs
from recsmith.kernels.csr import CSR
from recsmith.models.base import FitContext
from recsmith.neural import precision
from recsmith.neural.batches import Batch
from recsmith.neural.towers.baskets import Baskets
from recsmith.neural.towers.next_items import NextItems
from recsmith.neural.towers.sampled_softmax import softmax_loss
from recsmith.neural.towers.sequences import _Dropout

SMALL = {"factors": 32, "epochs": 40, "batch_size": 32, "learning_rate": 0.01}
# A list of baskets for each user.
HISTORIES = [[[0], [1, 2], [0], [3, 1], [4]], [], [[2, 3]], [[4], [4], [0]]]
DISTINCT = [[[0], [1, 2], [3], [4]], [], [[2, 3]], [[4], [1], [0], [2]]]


def baskets_of(histories):
    events = [sorted((i, at) for at, basket in enumerate(h, 1) for i in basket) for h in histories]
    items, numbers = np.array([event for row in events for event in row]).T
    x = CSR.from_lengths([len(row) for row in events], items, numbers, 5)
    return Baskets.of(Batch.of(x, torch.arange(len(histories))))


def log_of(histories):
    rows = [(u, i, at) for u, h in enumerate(histories) for at, b in enumerate(h) for i in b]
    return pd.DataFrame(rows, columns=["user", "item", "step"])


@pytest.fixture(params=[False, True], ids=["float32", "bfloat16"])
def tolerance(request, monkeypatch):
    monkeypatch.setattr(precision, "_cpu_has_bfloat16", lambda: request.param)
    return 0.05 if request.param else 1e-5


@pytest.mark.parametrize("repeats", [False, True])
def test_the_targets_are_the_next_basket_and_only_repeats_can_be_negatives(repeats):
    histories = HISTORIES if repeats else DISTINCT
    following, negatives = NextItems(baskets_of(histories), repeats), torch.tensor([0, 1, 3, 4])
    targets, (rows, columns) = following.targets(), following.closed(negatives, 5)
    examples = [(u, h[:at], h[at]) for u, h in enumerate(histories) for at in range(1, len(h))]
    assert targets.users.tolist() == [user for user, _, _ in examples]
    for row, (_, past, basket) in enumerate(examples):
        had = set() if repeats else set().union(*past)
        assert set(targets.items[targets.rows == row].tolist()) == set(basket)
        assert set(negatives[columns[rows == row]].tolist()) == (had | set(basket)) - {2}


def test_a_running_profile_is_the_profile_of_the_events_so_far():
    table = torch.randn(5, 3)
    so_far = [[i for b in h[: at + 1] for i in b] for h in HISTORIES for at in range(len(h))]
    expected = torch.stack([table[items].sum(0) / len(items) ** 0.5 for items in so_far])
    np.testing.assert_allclose(baskets_of(HISTORIES).running_profiles(table), expected, atol=1e-5)


def test_the_fused_loss_and_its_gradient_are_the_softmax(tolerance):
    torch.manual_seed(0)
    following = NextItems(baskets_of(DISTINCT), repeats=False)
    targets, closed = following.targets(), following.closed(torch.arange(5), 5)
    users, items = (torch.randn(rows, 3, requires_grad=True) for rows in (6, 5))
    scores, places = users @ items.T, (targets.rows, targets.items)
    fused = softmax_loss(users, items, closed, targets, scores[places])
    had = torch.zeros(6, 5, dtype=torch.bool)
    had[closed], had[places] = True, False
    plain = -scores.masked_fill(had, -1e9).log_softmax(1)[places].sum()
    assert fused.item() == pytest.approx(plain.item(), abs=tolerance)
    gradients = (torch.autograd.grad(x, (users, items), retain_graph=True) for x in (fused, plain))
    for found, expected in zip(*gradients, strict=True):
        np.testing.assert_allclose(found, expected, atol=tolerance)


def test_the_weighted_negatives_estimate_a_sum_over_all_items(data):
    model = rs.SequenceTower(sampled=40)
    sampler = model.build(model.weighting.matrix(data), FitContext(data)).negatives
    torch.manual_seed(0)
    worth = torch.rand(len(data.items)) ** 3
    estimates = [worth[items] @ logs.exp() for items, logs in (sampler() for _ in range(500))]
    assert np.mean(estimates) == pytest.approx(worth.sum().item(), rel=0.03)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    kept = _Dropout(0.3)(torch.ones(333, 301))
    assert (kept == 0).float().mean().item() == pytest.approx(0.3, abs=0.01)
    assert kept.mean().item() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("sampled", [1024, 8])
def test_a_repeat_is_an_event_of_its_own_and_is_predicted(tolerance, sampled):
    log = log_of([[[(user + step) % 12] for step in (0, 1, 0, 5)] for user in range(120)])
    fitted = rs.fit(rs.SequenceTower(**SMALL, sampled=sampled), log, repeats=True)
    assert fitted.recommend(histories=[[3, 4], [3, 4, 3]], k=1)["item"].tolist() == [3, 8]


def test_without_repeats_an_item_stands_where_it_was_had_last():
    twice = log_of([[[(user + step) % 12] for step in (0, 1, 0, 5)] for user in range(24)])
    first, second = (
        rs.fit(rs.SequenceTower(epochs=2), x) for x in (twice, twice.query("step > 0"))
    )
    assert np.array_equal(scores_of(first), scores_of(second))


def test_an_item_had_twice_is_one_reason():
    log = log_of([[[(user + step) % 12] for step in (0, 1, 0, 5)] for user in range(24)])
    fitted = rs.fit(rs.SequenceTower(epochs=2), log, repeats=True)
    assert len(fitted.explain(0, 7)) == 3


@pytest.fixture(scope="module")
def shopping():
    """A basket is three neighbours on a ring, and the next is the three after them."""
    return log_of(
        [[[(user + 3 * at + i) % 30 for i in range(3)] for at in range(6)] for user in range(90)]
    )


@pytest.mark.parametrize("length", [100, 2])
def test_a_basket_is_followed_by_the_whole_of_the_next(shopping, length):
    fitted = rs.fit(rs.SequenceTower(**SMALL, length=length), shopping, repeats=True)
    assert set(fitted.recommend([1], k=3)["item"]) == {19, 20, 21}


def test_neither_the_order_nor_the_doubles_within_a_basket_count(shopping):
    other = pd.concat([shopping, shopping.head(50)]).sample(frac=1, random_state=0)
    model = rs.SequenceTower(epochs=2)
    first, second = (rs.fit(model, each, repeats=True) for each in (shopping, other))
    assert np.array_equal(scores_of(first), scores_of(second))


def test_a_basket_is_read_in_no_order():
    model = rs.SequenceTower(factors=8)
    data = rs.read(log_of(HISTORIES))
    encoder = model.build(model.weighting.matrix(data), FitContext(data)).sequence.eval()
    table, swapped = torch.randn(5, 8), [0, 2, 1, 3, 4]
    baskets = baskets_of([[[0], [1, 2], [3]]])
    with torch.no_grad():
        states = encoder(baskets, table), encoder(baskets, table[swapped])
    np.testing.assert_allclose(*states, atol=1e-5)


def test_a_refit_on_longer_histories_keeps_the_network_that_was_fitted():
    log = pd.DataFrame([(u, (u + at) % 150, at) for u in range(8) for at in range(120)])
    log.columns = ["user", "item", "step"]
    short = rs.fit(rs.SequenceTower(epochs=1, factors=8), log.query("step < 20"))
    assert rs.fit(short.model, log).settings == short.settings
