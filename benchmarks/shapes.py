"""Every verb of every model on generated logs of several shapes, and at ten times the size.

    python benchmarks/shapes.py [SHAPE...] [--models a,b] [--cli]

Prints milliseconds at the larger size, and in brackets how many times the smaller size that is.
A network trains for one epoch. With --cli, each verb is a new process at the larger size.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import generated
from fastapi.testclient import TestClient
from habits import run

import recsmith as rs
from recsmith.server.app import create_app

# Users, items and events at the smaller size. The items of the first shape do not grow.
SHAPES = {
    "few-items": (10_000, 300, 60_000),
    "few-users": (60, 3000, 30_000),
    "text-ids": (1500, 500, 30_000),
    "skewed": (1500, 500, 30_000),
}


def tables_of(shape, times):
    users, items, events = SHAPES[shape]
    log = generated(users * times, items * (1 if shape == "few-items" else times), events * times)
    if shape == "text-ids":
        log = "https://shop.example/" + log.astype(str)
    if shape == "skewed":  # one user has every item, and one item every user
        everything = pd.DataFrame({"user": log["user"][0], "item": log["item"].unique()})
        log = pd.concat([log, everything[5:], log.drop_duplicates("user").assign(item=0)])
    ids = log["item"].unique()
    words = np.random.default_rng(0).zipf(1.3, (len(ids), 6)) % 5000
    titles = [" ".join(f"w{word}" for word in each) for each in words]
    return log, pd.DataFrame({"item": ids, "title": titles})


def asked_for(data):
    """A middling user, the one with the longest history, and an item."""
    by_length = np.argsort(data.pairs.lengths)
    return *data.users.listed(by_length[[len(by_length) // 2, -1]]), *data.items.listed([0])


def in_process(model, data):
    times = {}

    def timed(name, work, runs=1):
        for _ in range(runs):
            started, result = time.perf_counter(), work()
            times[name] = min(times.get(name, np.inf), 1000 * (time.perf_counter() - started))
        return result

    (user, heaviest, item), split = asked_for(data), rs.split.holdout(data)
    fitted = timed("fit", lambda: rs.fit(model, data))
    lists = timed("everyone", fitted.recommend)
    timed("evaluate", lambda: rs.evaluate_lists(lists, split))
    timed("one user", lambda: fitted.recommend([user]), 5)
    timed("similar", lambda: fitted.similar([item]), 2)
    timed("explain", lambda: fitted.explain(user, item), 2)
    timed("heaviest", lambda: fitted.explain(heaviest, item))
    bodies = {"recommend": {"user": user}, "similar": {"item": item}}
    bodies["explain"] = {"user": user, "item": item}
    with tempfile.TemporaryDirectory() as folder:
        timed("save", lambda: fitted.save(folder))
        timed("load", lambda: rs.load(folder))
        with TestClient(create_app(folder), base_url="http://localhost") as client:
            for verb, body in bodies.items():
                post = partial(client.post, f"/{verb}", json=body)
                timed(f"/{verb}", post, 3).raise_for_status()
    return times


def growth(model, small, large):
    _, before, after = (in_process(model, data) for data in (small, small, large))  # one warms up
    return {job: f"{ms:,.1f} ({ms / before[job]:.0f})" for job, ms in after.items()}


def by_command(model, data, tables):
    user, _, item = asked_for(data)
    with tempfile.TemporaryDirectory() as folder:
        log, items, saved = (Path(folder, name) for name in ("log.csv", "items.csv", "model"))
        for table, path in zip(tables, (log, items), strict=True):
            table.to_csv(path, index=False)
        settings = "--set epochs=1" * (model.settings.get("epochs") == 1)
        chosen = f"{log} --items {items} --model {model.name} {settings}"
        commands = {
            "fit": f"fit {chosen} --out {saved}",
            "evaluate": f"evaluate {chosen}",
            "everyone": f"recommend {saved} --out {folder}/lists.csv",
            "one user": f"recommend {saved} --user {user}",
            "similar": f"similar {saved} --item {item}",
            "explain": f"explain {saved} --user {user} --item {item}",
        }
        return {job: f"{1000 * run(command)[0]:,.0f}" for job, command in commands.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"any of {', '.join(SHAPES)}")
    parser.add_argument("--models", default=",".join(rs.MODELS))
    parser.add_argument("--cli", action="store_true")
    options = parser.parse_args()
    for shape in options.shapes or SHAPES:
        tables, rows = [tables_of(shape, times) for times in (1, 10)], {}
        small, large = (rs.read(log, items=items) for log, items in tables)
        for name in options.models.split(","):
            model = rs.MODELS[name]()
            model = replace(model, epochs=1) if model.settings.get("epochs", 0) is None else model
            try:
                rows[name] = (
                    by_command(model, large, tables[1])
                    if options.cli
                    else growth(model, small, large)
                )
            except rs.TooLargeError:
                rows[name] = {"fit": "refused"}
        table = pd.DataFrame(rows).T.fillna("").to_string()
        print(f"\n{shape}: {large.summary()}\n{table}", flush=True)


if __name__ == "__main__":
    main()
