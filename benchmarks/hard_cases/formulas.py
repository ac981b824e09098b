"""All users' scores in float64, from a binary matrix. No neighbour is cut off at this size."""

import numpy as np

L2, FACTORS = 10.0, 4


def ease(x):
    inverse = np.linalg.inv(x.T @ x + L2 * np.eye(x.shape[1]))
    return x @ _hollow(-inverse / inverse.diagonal())


def rp3beta(x, alpha=0.8, beta=0.4):
    walks = (x / x.sum(0)).T ** alpha @ (x / x.sum(1)[:, None]) ** alpha
    return x @ _hollow(walks / x.sum(0) ** beta)


def pure_svd(x):
    directions = np.linalg.svd(x)[2][:FACTORS]
    return x @ directions.T @ directions


def _cosines(rows):
    units = rows / np.linalg.norm(rows, axis=1)[:, None]
    return _hollow(units @ units.T)


def _hollow(matrix):
    return matrix - np.diag(matrix.diagonal())


FORMULAS = {
    "popular": lambda x: np.broadcast_to(x.sum(0), x.shape),
    "item-knn": lambda x: x @ _cosines(x.T),
    "user-knn": lambda x: _cosines(x) @ x,
    "rp3beta": rp3beta,
    "ease": ease,
    "pure-svd": pure_svd,
}
