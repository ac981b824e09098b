import irspack
import numpy as np
from harness import K, best_unseen


def _fit(x, make, judged=True):
    def lists(model):
        return best_unseen(x, lambda start, stop: model.get_score(np.arange(start, stop)))

    return lambda: make().learn(), lists if judged else None


def _top(x, model):
    mapper = irspack.IDMapper(list(range(x.shape[0])), list(range(x.shape[1])))

    def recommend():
        blocks = (mapper.user_ids[start : start + 512] for start in range(0, x.shape[0], 512))
        return [
            row
            for users in blocks
            for row in mapper.recommend_for_known_user_batch(model, users, K)
        ]

    return recommend, lambda rows: np.array([[item for item, _ in row] for row in rows])


def ease(x, l2, judged=True):
    return _fit(x, lambda: irspack.DenseSLIMRecommender(x, reg=l2), judged)


def slim(x, l1, l2):
    # Its penalties are per user, as in scikit-learn.
    return _fit(
        x, lambda: irspack.SLIMRecommender(x, alpha=(l1 + l2) / x.shape[0], l1_ratio=l1 / (l1 + l2))
    )


def knn(x, neighbours):
    return _fit(x, lambda: irspack.CosineKNNRecommender(x, normalize=True, top_k=neighbours))


def ials(x, factors, epochs, unobserved, l2):
    return _fit(
        x,
        lambda: irspack.IALSRecommender(
            x, factors, alpha0=unobserved, reg=l2, nu=0, train_epochs=epochs
        ),
    )


def top_ease(x, l2):
    return _top(x, irspack.DenseSLIMRecommender(x, reg=l2).learn())


def tune(x, trials):
    train, validation = irspack.rowwise_train_test_split(x, test_ratio=0.2, random_state=0)
    evaluator = irspack.Evaluator(validation, cutoff=K)
    kinds = irspack.DenseSLIMRecommender, irspack.CosineKNNRecommender, irspack.RP3betaRecommender
    return lambda: [kind.tune(train, evaluator, n_trials=trials) for kind in kinds], None
