"""The data of the benchmarks: real splits from RECSMITH_DATA, and generated logs."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

REAL = {"ml-1m": "ml-1m/{}.csv", "gowalla": "gowalla/{}.csv.gz"}
ORDERED = {"ml-1m": "ml-1m/ratings.dat", "beauty": "beauty/events.csv.gz"}
# Users, items and events.
GENERATED = {
    "generated-10k": (50_000, 10_000, 2_500_000),
    "generated-20k": (116_677, 20_108, 8_000_000),
    "generated-20k-sample": (10_000, 20_000, 700_000),
    "generated-1m": (1_000_000, 1_000_000, 20_000_000),
    "few-items": (100_000, 300, 600_000),
    "few-users": (600, 10_000, 200_000),
    "generated-csv": (200_000, 50_000, 10_000_000),
}


def real_file(name: str) -> Path:
    path = Path(os.environ.get("RECSMITH_DATA", "")) / name
    if not path.exists():
        raise FileNotFoundError(f"{name} is not in the folder RECSMITH_DATA")
    return path


def real_part(name: str, part: str) -> Path:
    return real_file(REAL[name].format(part))


def real_split(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    return pd.read_csv(real_part(name, "train")), pd.read_csv(real_part(name, "test"))


def ordered_log(name: str) -> pd.DataFrame:
    """Users, items and steps. As in the papers, ML-1M is all ratings, 5-core, with ties by row."""
    path = real_file(ORDERED[name])
    if name != "ml-1m":
        return pd.read_csv(path)
    log = pd.read_csv(path, sep=":", header=None, usecols=[0, 2, 6]).set_axis(
        ["user", "item", "time"], axis=1
    )
    log = log[log.groupby("item")["user"].transform("size") >= 5].sort_values("time", kind="stable")
    return log.assign(step=log.groupby("user").cumcount() + 1).drop(columns="time")


def generated(users: int, items: int, events: int) -> pd.DataFrame:
    """Long-tailed on both sides; half of a user's events fall among 200 items of their taste."""
    rng = np.random.default_rng(0)
    activity = rng.lognormal(0, 1, users)
    user = rng.choice(users, events, p=activity / activity.sum())
    popularity = 1 / (np.arange(items) + 20) ** 0.9
    anywhere = rng.choice(items, events, p=popularity / popularity.sum())
    nearby = (rng.integers(items, size=users)[user] + rng.integers(200, size=events)) % items
    item = np.where(rng.random(events) < 0.5, anywhere, nearby)
    item[:items] = np.arange(items)
    return pd.DataFrame({"user": user, "item": rng.permutation(items)[item]})


def prepared(name: str, folder: Path) -> Path:
    """A CSV file, or a binary matrix whose rows and columns are the IDs in rising order."""
    path = folder / (f"{name}.csv" if name.endswith("csv") else f"{name}.npz")
    if not path.exists():
        log = generated(*GENERATED[name]) if name in GENERATED else real_split(name)[0]
        if path.suffix == ".csv":
            log.to_csv(path, index=False)
            return path
        rows, columns = (pd.factorize(log[side], sort=True)[0] for side in ("user", "item"))
        matrix = scipy.sparse.csr_matrix((np.ones(len(log), np.float32), (rows, columns)))
        matrix.data[:] = 1
        scipy.sparse.save_npz(path, matrix, compressed=False)
    return path
