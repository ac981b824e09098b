import os

import numpy as np
from harness import K
from implicit.als import AlternatingLeastSquares
from implicit.bpr import BayesianPersonalizedRanking
from implicit.nearest_neighbours import CosineRecommender
from threadpoolctl import threadpool_limits

THREADS = len(os.sched_getaffinity(0))


def _fitted(model, x):
    model.fit(x, show_progress=False)
    return model


def _lists(model, x):
    return model.recommend(np.arange(x.shape[0]), x, N=K)[0]


def knn(x, neighbours):
    x = x.astype(np.float64)
    return lambda: _fitted(CosineRecommender(neighbours + 1, THREADS), x), lambda model: _lists(
        model, x
    )


def ials(x, factors, epochs, unobserved, l2):
    def fit():
        with threadpool_limits(1, "blas"):  # as its documentation asks
            # The same objective, divided by the weight of the unobserved pairs.
            model = AlternatingLeastSquares(
                factors, l2 / unobserved, 1 + 1 / unobserved, iterations=epochs
            )
            return _fitted(model, x)

    return fit, lambda model: _lists(model, x)


def _top(fit, lists):
    model = fit()
    return lambda: lists(model), np.asarray


def top_knn(x, neighbours):
    return _top(*knn(x, neighbours))


def top_ials(x, **settings):
    return _top(*ials(x, **settings))


def bpr(x, factors):
    """With its own defaults: 100 epochs."""

    def fit():
        return _fitted(BayesianPersonalizedRanking(factors, num_threads=THREADS, random_state=0), x)

    return fit, lambda model: _lists(model, x)
