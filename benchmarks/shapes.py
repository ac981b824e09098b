"""Every verb of every model on generated logs of several shapes, and at ten times the size.

    python benchmarks/shapes.py [SHAPE...] [--models a,b]

Prints milliseconds at the larger size, and in brackets how many times the smaller size that is.
"""

import argparse
import tempfile
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from datasets import generated
from fastapi.testclient import TestClient

import recsmith as rs
from recsmith.server.app import create_app

# Users, items and events at the smaller size. The items of the first shape do not grow.
SHAPES = {
    "few-items": (10_000, 300, 60_000),
    "few-users": (60, 3000, 30_000),
    "text-ids": (1500, 500, 30_000),
    "skewed": (1500, 500, 30_000),
}


def log_of(shape, times):
    users, items, events = SHAPES[shape]
    log = generated(users * times, items * (1 if shape == "few-items" else times), events * times)
    if shape == "text-ids":
        log = "https://shop.example/" + log.astype(str)
    if shape == "skewed":  # one user has every item, and one item every user
        everything = pd.DataFrame({"user": log["user"][0], "item": log["item"].unique()})
        log = pd.concat([log, everything[5:], log.drop_duplicates("user").assign(item=0)])
    ids = log["item"].unique()
    words = np.random.default_rng(0).zipf(1.3, (len(ids), 6)) % 5000
    return rs.read(
        log, items={"item": ids, "title": [" ".join(f"w{w}" for w in each) for each in words]}
    )


def timings(model, data):
    times = {}

    def timed(name, work, runs=1):
        for _ in range(runs):
            started, result = time.perf_counter(), work()
            times[name] = min(times.get(name, np.inf), 1000 * (time.perf_counter() - started))
        return result

    (user,) = data.users.listed([np.argsort(data.pairs.lengths)[len(data.users) // 2]])
    (heaviest,), (item,) = data.users.listed([data.pairs.lengths.argmax()]), data.items.listed([0])
    fitted = timed("fit", lambda: rs.fit(model, data))
    lists = timed("everyone", fitted.recommend)
    timed("evaluate", lambda: rs.evaluate_lists(lists, rs.split.holdout(data)))
    timed("one user", lambda: fitted.recommend([user]), 5)
    timed("similar", lambda: fitted.similar([item]), 2)
    timed("explain", lambda: fitted.explain(heaviest, item))
    with tempfile.TemporaryDirectory() as folder:
        timed("save", lambda: fitted.save(folder))
        timed("load", lambda: rs.load(folder))
        with TestClient(create_app(folder), base_url="http://localhost") as client:
            timed("http", lambda: client.post("/recommend", json={"user": user}), 5)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"any of {', '.join(SHAPES)}")
    parser.add_argument("--models", default=",".join(rs.MODELS))
    options = parser.parse_args()
    for shape in options.shapes or SHAPES:
        logs, rows = [log_of(shape, times) for times in (1, 10)], {}
        for name in options.models.split(","):
            model = rs.MODELS[name]()
            model = replace(model, epochs=1) if model.settings.get("epochs", 0) is None else model
            try:
                _, small, large = (
                    timings(model, logs[at]) for at in (0, 0, 1)
                )  # the first warms up
                rows[name] = {
                    job: f"{ms:,.1f} ({ms / small[job]:.0f})" for job, ms in large.items()
                }
            except rs.TooLargeError:
                rows[name] = {"fit": "refused"}
        print(
            f"\n{shape}: {logs[1].summary()}\n{pd.DataFrame(rows).T.fillna('').to_string()}",
            flush=True,
        )


if __name__ == "__main__":
    main()
