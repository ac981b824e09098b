"""Generated data and small helpers for the tests."""

import subprocess
import sys
import textwrap
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import recsmith as rs
from recsmith.kernels.rows import Rows
from recsmith.scoring.scorer import Request

GROUPS = 4


def planted_log(users=240, items=60, seed=0):
    """User u mostly takes items i with i % 4 == u % 4, with popularity, times and repeats."""
    rng = np.random.default_rng(seed)
    appeal = rng.uniform(0.3, 3, items)
    rows = []
    for user in range(users):
        chance = appeal * np.where(np.arange(items) % GROUPS == user % GROUPS, 1, 0.01)
        for item in rng.choice(items, rng.integers(6, 16), p=chance / chance.sum()):
            rows.append((f"u{user}", f"i{item}", 1_700_000_000 + int(rng.integers(100 * 86_400))))
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def random_log(users, items, events, seed=0, weights=False):
    """Skewed on both sides, so that a transposed or symmetrised result shows."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "user": (users * rng.random(events) ** 1.5).astype(int),
            "item": (items * rng.random(events) ** 2).astype(int),
        }
    )
    return frame.assign(weight=rng.uniform(0.5, 3, events)) if weights else frame


def quick(kind):
    """A model of this kind with settings that suit the planted log."""
    model = kind()
    small = {
        "epochs": 40,
        "hidden": 24,
        "latent": 8,
        "factors": 4,
        "batch_size": 64,
        "neighbours": 12,
    }
    changes = {name: value for name, value in small.items() if model.settings.get(name, "") != ""}
    if "learning_rate" in model.settings:
        changes["learning_rate"] = 0.01
    if kind is rs.LinearAE:
        changes["hidden"] = 4
    if kind in (rs.EASE, rs.SLIM):
        changes = {"l2": 20}
    return replace(model, **changes)


def matrix_of(data):
    return rs.Popular().weighting.matrix(data).to_dense().astype(np.float64)


def scores_of(recommender, histories=None):
    """All scores of the known users, or of dense histories, by position."""
    views, users = recommender.audience.views, np.arange(len(recommender.users), dtype=np.int32)
    if histories is not None:
        views = (Rows.from_dense(histories.astype(np.float32)),) * len(views)
        users = np.full(len(histories), -1, np.int32)
    ranker = recommender.ranker
    return ranker.scorer.trended_scores(Request(views, users, views[0]), ranker.trend)


def weights_of(recommender):
    return scores_of(recommender, np.eye(len(recommender.items)))


def events_of(data):
    """The likes as sorted tuples of user, item and time, with the IDs as text."""
    likes = data.likes
    times = [None] * len(likes) if likes.time is None else likes.time.tolist()
    users, items = (
        map(str, ids.labels(at)) for ids, at in ((data.users, likes.user), (data.items, likes.item))
    )
    return sorted(zip(users, items, times, strict=True), key=str)


def pairs_of(data):
    return {event[:2] for event in events_of(data)}


def run_python(code, **options):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


# The code for GPUs runs on PyTorch's CPU device too, which tests all but CUDA itself.
every_device = pytest.mark.parametrize(
    "device",
    [
        "cpu",
        pytest.param(
            "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
        ),
    ],
)
