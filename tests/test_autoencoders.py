"""The theory of the autoencoder family, and what a fitted one shows."""

import itertools
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from samples import GROUPS, every_device, quick, scores_of
from torch.testing import assert_close

import recsmith as rs
from recsmith.neural.batches import Batch, drop
from recsmith.neural.trainer import Schedule, train
from recsmith.runtime.executor import SERIAL
from recsmith.runtime.options import Run
from recsmith.scoring.scorer import Request

CONVERGED = {"epochs": 1000, "batch_size": 1000, "learning_rate": 0.01, "weight_decay": 0}


def share_in_own_group(recommender):
    lists = recommender.recommend(k=3)
    return (
        lists["user"].str[1:].astype(int) % GROUPS == lists["item"].str[1:].astype(int) % GROUPS
    ).mean()


def test_the_tied_linear_autoencoder_converges_to_pure_svd(data):
    tied = rs.fit(rs.LinearAE(hidden=4, tied=True, **CONVERGED), data).item_item()
    assert_allclose(tied, rs.fit(rs.PureSVD(factors=4), data).item_item(), atol=3e-3)


def test_tied_s_is_symmetric_positive_semi_definite_and_of_low_rank_and_untied_is_not_symmetric(
    data,
):
    tied, untied = (
        rs.fit(rs.LinearAE(hidden=6, tied=tied, epochs=100), data).item_item().to_numpy()
        for tied in (True, False)
    )
    assert_allclose(tied, tied.T, atol=1e-6)
    assert np.linalg.eigvalsh(tied).min() > -1e-5
    assert np.linalg.matrix_rank(tied, 1e-4) == np.linalg.matrix_rank(untied, 1e-4) == 6
    assert np.abs(untied - untied.T).max() > 0.01


def test_gradient_descent_on_eases_objective_converges_to_the_closed_form(data):
    descended = rs.fit(rs.ItemItem(loss="mse", l2=20, **CONVERGED), data).item_item()
    assert_allclose(descended, rs.fit(rs.EASE(l2=20), data).item_item(), atol=1e-3)


def test_item_item_under_bce_keeps_a_zero_diagonal(data):
    weights = rs.fit(quick(rs.ItemItem), data).item_item().to_numpy()
    assert not weights.diagonal().any()
    assert np.abs(weights).max() > 0.05


def with_random_weights(model, x):
    """The network and its weights by their saved names. None is left at a starting value of 0."""
    torch.manual_seed(0)
    network = model.network(x)
    for weights in network.parameters():
        torch.nn.init.normal_(weights, std=0.3)
    return network, network.state_dict()


def clean_and_corrupted(batch, n_items, corruption):
    """Draws the mask that a network draws first after the same seed."""
    torch.manual_seed(1)
    x, kept = batch.dense(n_items), drop(batch, corruption).dense(n_items) != 0
    return x, kept * x / x.norm(dim=1, keepdim=True) / (1 - corruption)


def test_cdaes_loss_is_the_papers(data):
    network, w = with_random_weights(rs.CDAE(hidden=5, corruption=0.3, user_decay=2), data.pairs)
    users = np.arange(10, 30)
    batch = Batch.of(data.pairs.take(users), torch.from_numpy(users))
    x, corrupted = clean_and_corrupted(batch, data.pairs.width, 0.3)
    h = (
        corrupted @ w["encoder.weight"] + w["user_vectors.weight"][users] + w["first_bias"]
    ).sigmoid()
    s = h @ w["decoder.weight"].T + w["item_bias.weight"].T
    torch.manual_seed(1)
    assert_close(network.loss(batch), (s.exp().log1p() - x * s).sum(1).mean())
    decays = [network.decay_of(name, 0.1) for name in ("user_vectors.weight", "encoder.weight")]
    assert decays == [2, 0.1]


def test_mult_vaes_loss_is_the_papers_and_beta_rises_to_its_cap(data):
    model = rs.MultVAE(hidden=7, latent=3, corruption=0.3, beta=0.4, anneal=2)
    network, w = with_random_weights(model, data.pairs)
    batch = Batch.of(data.pairs, torch.arange(data.pairs.n_rows))

    def layer(name, inputs):
        return inputs @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    x, corrupted = clean_and_corrupted(batch, data.pairs.width, 0.3)
    h = (corrupted @ w["encoder.weight"] + w["first_bias"]).tanh()
    q = torch.distributions.Normal(layer("inner.0", h), layer("log_variance", h).exp().sqrt())
    s = layer("inner.1", q.rsample()).tanh() @ w["decoder.weight"].T + w["item_bias.weight"].T
    likelihood = (x * s.log_softmax(1)).sum(1).mean()
    kl = torch.distributions.kl_divergence(q, torch.distributions.Normal(0, 1)).sum(1).mean()
    for beta in (0.2, 0.4, 0.4):  # each step is an epoch
        torch.manual_seed(1)
        assert_close(network.loss(batch), beta * kl - likelihood, rtol=1e-5, atol=0)


@pytest.mark.parametrize("kind", [rs.CDAE, rs.MultVAE, rs.ItemItem])
def test_a_network_defined_on_first_use_can_be_sent_to_another_process(kind, data):
    network = quick(kind).network(data.pairs)
    assert type(pickle.loads(pickle.dumps(network))) is type(network)


MODELS = [
    rs.LinearAE(tied=True),
    rs.Autoencoder(hidden=(20, 7, 12), activation="relu"),
    rs.Autoencoder(ratings=True),
    rs.DAE(activation="identity", loss="mse", negatives=3),
    rs.CDAE(tied=True, user_decay=0),
    rs.CDAE(sampled=10),
    rs.MultDAE(hidden=(20, 10), latent=5),
    rs.MultVAE(hidden=(20, 10), latent=5),
]


@every_device
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_served_scores_equal_the_trained_networks(model, log, device):
    x = model.weighting.matrix(rs.read(log.assign(rating=np.resize([1, 4, 5], len(log)))))
    network = train(
        lambda: model.network(x), x, Schedule("", 16, 0.01, 0.1, epochs=3), Run(), SERIAL, device
    ).network
    users = np.where(np.arange(x.n_rows) % 2, np.arange(x.n_rows), -1).astype(np.int32)
    expected = network.scores(Batch.of(x, torch.from_numpy(users).long().to(device))).cpu()
    for scorer in (network.scorer(), network.on_device()):
        assert_allclose(scorer.scores(Request.of_matrix(x, users)), expected, rtol=1e-3, atol=1e-4)


@every_device
def test_a_model_trained_on_any_device_loads_on_a_cpu(data, device, tmp_path):
    rs.fit(replace(quick(rs.MultVAE), epochs=None), data, device=device).save(tmp_path)
    assert share_in_own_group(rs.load(tmp_path)) > 0.85


@pytest.mark.parametrize(
    ("loss", "negatives", "sampled"),
    list(itertools.product(["mse", "bce", "multinomial"], [None, 5], [0, 10])),
)
def test_losses_noise_and_sampling_combine_freely(loss, negatives, sampled, data):
    model = replace(
        quick(rs.DAE), loss=loss, negatives=negatives, sampled=sampled, salt=0.1, hidden=8
    )
    assert share_in_own_group(rs.fit(model, data)) > 0.8


def test_cdae_is_as_good_for_unseen_users_as_for_known_ones(data):
    split = rs.split.holdout(data)
    recommender = rs.fit(quick(rs.CDAE), split.train)
    users = split.train.users.labels(split.train.events.user)
    items = split.train.items.labels(split.train.events.item)
    histories = pd.Series(items).groupby(users).agg(list).to_dict()
    known, unseen = (
        rs.evaluate_lists(recommender.recommend(**whom), split).metrics["ndcg@10"]
        for whom in ({}, {"histories": histories})
    )
    assert unseen > 0.97 * known


@pytest.fixture(scope="module")
def ratings():
    rng = np.random.default_rng(0)
    true = np.clip(np.round(2.5 + rng.normal(size=(300, 2)) @ rng.normal(size=(2, 60))), 0, 5)
    user, item = np.nonzero(rng.random(true.shape) < 0.5)
    return pd.DataFrame({"user": user, "item": item, "rating": true[user, item]})


def test_an_autoencoder_of_ratings_predicts_held_out_ones(ratings, tmp_path):
    train, test = ratings[ratings.index % 5 > 0], ratings[ratings.index % 5 == 0]
    model = rs.Autoencoder(ratings=True, hidden=20, batch_size=64)
    rs.fit(model, train).save(tmp_path)
    predicted = rs.load(tmp_path).predict(test["user"], test["item"])
    errors = rs.rating_errors(predicted["rating"], test["rating"])
    assert errors["rmse"] < 0.6 * test["rating"].std()
    assert predicted["rating"].between(0, 5).all()
    assert rs.evaluate(model, rs.split.given(train, test)).metrics["rmse"] == pytest.approx(
        errors["rmse"]
    )
    assert rs.load(tmp_path).predict([1, "who"], ["what", 1])["fallback"].all()


def test_a_model_of_ratings_is_tuned_by_rmse_and_needs_ratings(ratings, log):
    result = rs.tune(rs.Autoencoder(ratings=True, hidden=8, epochs=5), ratings, 3)
    assert result.metrics["rmse"] == pytest.approx(result.trials["rmse"].min())
    with pytest.raises(rs.DataError, match="--rating-col"):
        rs.fit(rs.Autoencoder(ratings=True), log)
    with pytest.raises(rs.SettingError, match="ratings=True"):
        rs.fit("ease", log).predict(["u1"], ["i1"])


@pytest.mark.parametrize("kind", [rs.LinearAE, rs.IALS, rs.PureSVD])
def test_vectors_come_with_their_ids_and_multiply_to_the_scores(kind, data):
    recommender = rs.fit(quick(kind), data)
    users, items = recommender.user_vectors(), recommender.item_vectors()
    products = pd.DataFrame(users.values @ items.values.T, users.ids, items.ids).stack()
    lists = recommender.recommend(k=5)
    assert_allclose(
        products[list(zip(lists["user"], lists["item"], strict=True))], lists["score"], rtol=1e-3
    )
    with pytest.raises(rs.DataError, match="'nobody'"):
        recommender.user_vectors(["u1", "nobody"])


def test_the_vae_gives_distributions_and_draws_varied_lists(data):
    recommender = rs.fit(quick(rs.MultVAE), data)
    means, deviations = recommender.user_distributions(["u1", "u2"])
    assert means.values.shape == deviations.values.shape == (2, 8)
    assert (deviations.values > 0).all()
    assert_allclose(scores_of(recommender.drawn(1, spread=0)), scores_of(recommender), atol=1e-5)
    assert (
        not recommender.drawn(1)
        .recommend()["item"]
        .equals(recommender.drawn(2).recommend()["item"])
    )
    alone, together = (
        recommender.drawn(1).recommend(users, k=3).tail(3).reset_index(drop=True)
        for users in (["u2"], ["u1", "u2"])
    )
    assert_frame_equal(alone, together, atol=1e-4)


def test_asking_a_model_for_what_it_lacks_names_one_that_has_it(data):
    with pytest.raises(rs.SettingError, match="ials"):
        rs.fit("ease", data).item_vectors()
    recommender = rs.fit(rs.CDAE(epochs=1), data)
    with pytest.raises(rs.SettingError, match="mult-vae"):
        recommender.drawn(0)
    with pytest.raises(rs.SettingError, match="linear-ae"):
        recommender.item_item()
