import os

import numpy as np
from harness import K, frame_of, padded
from rectools.dataset import Dataset
from rectools.models import EASEModel

THREADS = len(os.sched_getaffinity(0))


def _dataset(x):
    return Dataset.construct(frame_of(x, "user_id", "item_id").assign(weight=1, datetime=0))


def _fitted(data, l2):
    return EASEModel(regularization=l2, recommend_n_threads=THREADS).fit(data)


def _everyone(x, model, data):
    return model.recommend(np.arange(x.shape[0]), data, K, filter_viewed=True)


def _lists(x, frame):
    return padded(x, frame["user_id"], frame["item_id"], frame["rank"])


def ease(x, l2):
    data = _dataset(x)
    return lambda: _fitted(data, l2), lambda model: _lists(x, _everyone(x, model, data))


def top_ease(x, l2):
    data = _dataset(x)
    model = _fitted(data, l2)
    return lambda: _everyone(x, model, data), lambda frame: _lists(x, frame)


def one_user(x, l2, users):
    data = _dataset(x)
    model = _fitted(data, l2)
    return lambda: [
        model.recommend([user], data, 10, filter_viewed=True) for user in range(users)
    ], None
