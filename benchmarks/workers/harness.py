"""Times one job of one library, inside that library's own environment.

A job takes the training matrix and its settings, and does any preparation that is not timed. It
returns what to time, and perhaps a function from that result to each user's top 20 columns.
"""

import importlib
import json
import re
import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse

K = 20
QUIET_TRAINER = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
# A short job runs for some seconds too, or one busy moment of the machine would be its time.
MIN_SECONDS, ENOUGH_SECONDS, ENOUGH_RUNS = 5, 12, 9


def frame_of(x, user="user", item="item"):
    import pandas as pd

    entries = x.tocoo()
    return pd.DataFrame({user: entries.row.astype(np.int64), item: entries.col.astype(np.int64)})


def padded(x, users, items, ranks):
    """Long-form lists as a row for each user."""
    lists = np.full((x.shape[0], K), -1)
    lists[np.asarray(users), np.asarray(ranks, int) - 1] = np.asarray(items)
    return lists


def best_unseen(x, score):
    """Lists from a function that gives dense scores for a range of users."""
    lists = []
    for start in range(0, x.shape[0], 1000):
        stop = min(start + 1000, x.shape[0])
        scores = np.array(score(start, stop))
        scores[x[start:stop].nonzero()] = -np.inf
        top = np.argpartition(-scores, K, axis=1)[:, :K]
        lists.append(np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1)), 1))
    return np.vstack(lists)


def megabytes(name):
    return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def main(library, job, data, settings, out):
    source = scipy.sparse.load_npz(data).tocsr() if data.endswith(".npz") else data
    timed, to_lists = getattr(importlib.import_module(f"with_{library}"), job)(
        source, **json.loads(settings)
    )
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before, times, result = megabytes("VmRSS"), [], None
    while sum(times) < (ENOUGH_SECONDS if len(times) < ENOUGH_RUNS else MIN_SECONDS):
        result = None  # or two models would count towards the peak
        started = time.perf_counter()
        result = timed()
        times.append(time.perf_counter() - started)
    peak = megabytes("VmHWM")
    if to_lists is not None:
        np.save(f"{out}.npy", to_lists(result))
    Path(out).write_text(json.dumps({"seconds": min(times), "peak": peak, "growth": peak - before}))


if __name__ == "__main__":
    main(*sys.argv[1:])
