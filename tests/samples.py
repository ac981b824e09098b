"""Generated data and small helpers for the tests."""

import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import recsmith as rs
from recsmith.kernels.csr import CSR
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


def shop_log(users=120, seed=0):
    """Baskets of a few rated items, each with a time, a step and an ID. Users join all year."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        gaps = rng.integers(86_400, 20 * 86_400, rng.integers(4, 8))
        for step, time in enumerate(1_700_000_000 + rng.integers(200 * 86_400) + gaps.cumsum()):
            for item in rng.choice(15, rng.integers(2, 5), replace=False) * GROUPS + user % GROUPS:
                rows.append((f"u{user}", f"i{item}", time, step, rng.choice([1, 4, 5, 5, 5])))
    log = pd.DataFrame(rows, columns=["user", "item", "time", "step", "rating"])
    return log.assign(basket="B" + log["time"].rank(method="dense").astype(int).astype(str))


def visit_log(visits=300, seed=0):
    """Short visits, one after another, each to a few items of one group."""
    rng = np.random.default_rng(seed)
    rows = [
        (f"s{visit}", f"i{item * GROUPS + visit % GROUPS}", 1_700_000_000 + 900 * visit + at, at)
        for visit in range(visits)
        for at, item in enumerate(rng.permutation(10)[: rng.integers(4, 8)])
    ]
    return pd.DataFrame(rows, columns=["session", "item", "time", "step"])


def planted_items(items=60):
    """Item i has the words, shelf and tags of group i % 4."""
    words = ["green tea leaves", "dog lead collar", "trail running shoes", "oil paint brush"]
    return pd.DataFrame(
        {
            "item": [f"i{n}" for n in range(items)],
            "title": [f"{words[n % GROUPS]} no{n // GROUPS % 3}" for n in range(items)],
            "shelf": ["abcd"[n % GROUPS] for n in range(items)],
            "price": [10.0 * (n % GROUPS) + n % 7 for n in range(items)],
        }
    )


def fit_any(model, source, **options):
    """As `rs.fit`, with a table of the items for a model that needs one, and no repeats."""
    return rs.fit(model, with_features(model, source), **{"repeats": False, **options})


def with_features(model, source):
    if model.name != "content-knn":
        return source
    data = source if isinstance(source, rs.Interactions) else rs.read(source)
    ids = data.items.to_list()
    table = planted_items().set_index("item").reindex(ids).fillna({"shelf": "z"})
    described = rs.read({"user": 0, "item": ids}, items=table.reset_index())
    return replace(data, catalogue=described.catalogue)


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
    if issubclass(kind, rs.TwoTower):
        changes |= {"factors": 8, "layers": 1, "epochs": 20}
    if kind in (rs.EASE, rs.SLIM):
        changes = {"l2": 20}
    return replace(model, **changes)


def matrix_of(data):
    return rs.Popular().weighting.matrix(data).to_dense().astype(np.float64)


def scores_of(recommender, histories=None):
    """All scores of the known users, or of dense histories, by position."""
    request = Request(
        recommender.history,
        np.arange(len(recommender.users), dtype=np.int32),
        recommender.history.pairs(),
    )
    if histories is not None:
        request = Request.of_matrix(CSR.from_dense(histories.astype(np.float32)))
    return recommender.ranker.scores(request)


def weights_of(recommender):
    return scores_of(recommender, np.eye(len(recommender.items)))


def events_of(data):
    """The likes as sorted tuples of user, item and time, with the IDs as text."""
    likes = data.events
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


def run_offline(name, folder, *arguments, **variables):
    """Run a script of `offline` in a network namespace that has only loopback."""
    unshare = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    start = [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    if not shutil.which("unshare") or subprocess.run([*start, "true"]).returncode:
        pytest.skip("needs unshare and ip, to make a network namespace")
    script = Path(__file__).parent / "offline" / name
    quiet = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_worker_niceness": "0",  # or its workers starve beside another test
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "COMET_ERROR_TRACKING_ENABLE": "false",
    }
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | quiet | {"PYTHONPATH": os.pathsep.join(paths)} | variables
    result = subprocess.run(
        [*start, sys.executable, script, *arguments],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert result.returncode == 0, result.stderr[-4000:]
    return result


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
