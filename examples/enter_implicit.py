"""Enter implicit's ALS in a comparison. Needs `pip install implicit`."""

import numpy as np
from implicit.als import AlternatingLeastSquares

import recsmith as rs


class ImplicitALS:
    def __init__(self, **settings):
        self.settings = settings

    def fit(self, x):
        self.als = AlternatingLeastSquares(**self.settings, random_state=0, use_gpu=False)
        self.als.fit(x, show_progress=False)

    def score(self, x):
        users = self.als.recalculate_user(np.arange(x.shape[0]), x)
        return users @ self.als.item_factors.T


contenders = {
    "als-16": ImplicitALS(factors=16, regularization=5),
    "als-64": ImplicitALS(factors=64, regularization=5),
    "ease": "ease",  # a name is tuned; an instance is entered as it is
    "popular": "popular",
}
orders, _ = rs.demo_shop()  # generated
print(rs.compare(orders, contenders, trials=5))
