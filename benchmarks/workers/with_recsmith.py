from dataclasses import replace

from harness import QUIET_TRAINER, K, padded

import recsmith as rs


def _lists(x, frame):
    return padded(x, frame["user"], frame["item"], frame["rank"])


def _fit(x, model, judged=True):
    data = rs.read(x)
    rs.fit(model, x[:400, :400] if x.shape[1] > 5000 else data)  # loads the compiled kernels
    # A fresh copy each time, so that building the matrix from the events is timed too.
    return lambda: rs.fit(model, replace(data)), (
        lambda r: _lists(x, r.recommend(k=K))
    ) if judged else None


def _top(x, model):
    recommender = rs.fit(model, x)
    return lambda: recommender.recommend(k=K), lambda frame: _lists(x, frame)


def ease(x, l2, judged=True):
    return _fit(x, rs.EASE(l2=l2, solver="exact"), judged)


def sparse_ease(x, l2, judged=True):
    return _fit(x, rs.EASE(l2=l2, solver="sparse"), judged)


def slim(x, l1, l2):
    return _fit(x, rs.SLIM(l1=l1, l2=l2))


def knn(x, neighbours):
    return _fit(x, rs.ItemKNN(neighbours=neighbours))


def ials(x, **settings):
    return _fit(x, rs.IALS(**settings, scaling=0))


def top_ease(x, l2):
    return _top(x, rs.EASE(l2=l2))


def top_knn(x, neighbours):
    return _top(x, rs.ItemKNN(neighbours=neighbours))


def top_ials(x, **settings):
    return _top(x, rs.IALS(**settings, scaling=0))


def one_user(x, l2, users):
    recommender = rs.fit(rs.EASE(l2=l2), x)
    return lambda: [recommender.recommend([user], k=10) for user in range(users)], None


def cdae(x, **settings):
    return _fit(x, rs.CDAE(**settings))


def mult_vae(x, judged=True, **settings):
    return _fit(x, rs.MultVAE(**settings, corruption=0.5, beta=0.2, learning_rate=0.001), judged)


def bpr(x, factors):
    """For as many epochs as reach the peer's NDCG."""
    return _fit(x, rs.MF(factors=factors, loss="bpr", negatives=4, learning_rate=0.02, epochs=4))


def vae_to_quality(x, hidden, latent, epochs):
    """With the sampled output layer. `epochs` are the peer's, whose NDCG two of ours reach."""
    return _fit(x, rs.MultVAE(hidden=hidden, latent=latent, epochs=2, batch_size=128))


def lightning(x, hidden, epochs, batch_size):
    from lightning.pytorch import Trainer

    data = rs.lightning.DataModule(rs.split.given(x, x), refit=True, repeats=True)

    def fit():
        module = rs.lightning.Module(rs.CDAE(hidden=hidden, batch_size=batch_size), data)
        Trainer(max_epochs=epochs, **QUIET_TRAINER).fit(module, data)
        return module

    return fit, lambda module: _lists(x, module.recommender().recommend(k=K, repeats=False))


def tune(x, trials):
    split = rs.split.holdout(x)
    split = replace(split, split_again=lambda _: split)  # validate on a fifth, as the peer does
    return lambda: [
        rs.tune(model, split, trials, k=K) for model in (rs.EASE, rs.ItemKNN, rs.RP3Beta)
    ], None


def read(path):
    return lambda: rs.read(path), None
