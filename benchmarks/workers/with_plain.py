"""No recommender library: the usual way with pandas or PyTorch, and the arithmetic floor."""

import numpy as np
import pandas as pd


def read(path):
    def run():
        frame = pd.read_csv(path)
        return pd.factorize(frame["user"]), pd.factorize(frame["item"])

    return run, None


def ease(x, l2, judged):
    """n^3 operations as matrix products, which is what inverting n x n takes at the least."""
    side = 4000
    rows = round(x.shape[1] ** 3 / (2 * side**2))
    square, out = np.ones((side, side), np.float32), np.empty((side, side), np.float32)
    sizes = [min(side, rows - start) for start in range(0, rows, side)]
    return lambda: [np.matmul(square[:size], square, out=out[:size]) for size in sizes], None
