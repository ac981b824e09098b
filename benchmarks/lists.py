"""The speed of rules, `audience`, `together` and a change of stock, and the quality of those lists.

python benchmarks/lists.py rules audience together stock     on generated data
python benchmarks/lists.py baskets campaigns                 on the logs in RECSMITH_DATA
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import generated, real_file

import recsmith as rs
from recsmith.experiment import other_lists
from recsmith.models.linear.together import fit_together
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import Run
from recsmith.server.reloader import ModelReloader

MODELS = (rs.ItemKNN(neighbours=50), rs.IALS(factors=64, epochs=1))
RULES: dict[str, dict[str, Any]] = {
    "where": {"where": "stock>0"},
    "exclude": {"exclude": list(range(100))},
    "cap": {"cap": {"brand": 2}},
    "boost": {"boost": {"margin>0.3": 1.5}},
    "diversity": {"diversity": 0.3},
    "repeats": {"repeats": "only"},
    "not_within_days": {"repeats": True, "not_within_days": 14},
    "new_items": {"new_items": 2},
}
RULES["all"] = {k: v for n, each in RULES.items() if n != "repeats" for k, v in each.items()}
REAL = ("tafeng", "online-retail")


def seconds(work: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def shop(users: int, items: int, events: int, new_items: int = 1000) -> rs.Interactions:
    """A year of orders, about three a user."""
    rng, log = np.random.default_rng(0), generated(users, items, events)
    days = rng.integers(365, size=(users, 3))[log["user"], rng.integers(3, size=len(log))]
    return rs.read(
        log[["user", "item"]].assign(time=1_700_000_000 + 86_400 * days),
        items=products(items + new_items, seed=0),
    )


def products(count: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    return pd.DataFrame({
        "item": np.arange(count),
        "brand": [f"brand {n}" for n in rng.integers(500, size=count)],
        "stock": rng.poisson(2, count),
        "margin": rng.random(count).round(2),
    })  # fmt: skip


def rules() -> None:
    """The median time of one user's list at 100,000 items, and what each rule adds to it."""
    data = shop(100_000, 100_000, 2_000_000)
    users = data.users.to_list()[:300]

    def median(rec: rs.Recommender, **given: Any) -> float:
        return 1000 * statistics.median(seconds(rec.recommend, [u], **given) for u in users)

    for model in MODELS:
        rec = rs.fit(model, data, together=False)
        print(f"{model.name}: {(plain := median(rec)):.3f} ms with no rule")
        for name, given in RULES.items():
            added = median(rec, **given) - plain, median(rec.with_rules(**given)) - plain
            print(f"  {name:16} {added[0]:+.3f} ms in the call, {added[1]:+.3f} ms saved")


def audience() -> None:
    """For a million users, from a model that has just been loaded."""
    data = shop(1_000_000, 100_000, 10_000_000)
    for model in MODELS:
        with tempfile.TemporaryDirectory() as folder:
            rs.fit(model, data, together=False).save(folder)
            rs.load(folder).audience([0])  # loads the kernels
            rec = rs.load(folder)
            times = [seconds(rec.audience, [item]) for item in (5, 5000, 100_500)]
        print("{}: {:.2f} s at first, {:.2f} s later, {:.2f} s new".format(model.name, *times))


def together() -> None:
    """The fit on a million events."""
    fit_together(shop(1000, 300, 20_000), executor := Executor.with_threads())
    for users, items in ((20_000, 3000), (50_000, 20_000), (50_000, 100_000)):
        taken = seconds(fit_together, shop(users, items, 1_000_000), executor)
        print(f"{users:,} users, {items:,} items: {taken:.2f} s")


def stock() -> None:
    """From a new table of stock and margins to a saved model, and on to a served one."""
    for model, items in ((MODELS[0], 100_000), (MODELS[1], 100_000), (rs.EASE(), 12_000)):
        rec = rs.fit(model, shop(50_000, items, 1_000_000), rules=RULES["all"])
        with tempfile.TemporaryDirectory() as name:
            rec.save(folder := Path(name))
            server, table = ModelReloader(folder), products(items, seed=1).drop(columns="brand")
            saved = seconds(lambda f, t: rs.load(f).add_items(t).save(f), folder, table)
            served = seconds(server.poll)
        print(f"{model.name}, {items:,} items: saved in {saved:.2f} s, served {served:.2f} s later")


def real_split(name: str, part: str) -> rs.Split:
    train = rs.read(real_file(f"{name}/train.csv.gz"))
    if part == "test":
        return rs.split.given(train, rs.read(real_file(f"{name}/test.csv.gz")))
    return rs.split.by_time(train) if train.timeline else rs.split.last_basket(train)


def baskets(part: str) -> None:
    """Hit rate@10 of `together`, against the best count of pairs with every pair kept."""
    other_lists.MAX_CASES = other_lists.MAX_COUNTED = other_lists.MAX_PAIRS = 10**9
    for name in REAL:
        tests = other_lists.OtherLists(Run())
        tests.prepare(real_split(name, part), Executor.with_threads())
        found = tests.together
        gain = found.hit_rate / found.baseline_hit_rate - 1
        print(f"{name}: {found}; {gain:+.0%}; fitted in {tests.fit_seconds:.1f} s")


def campaigns(part: str) -> None:
    """How much of an audience of 100 goes on to take the item, against the heaviest buyers."""
    for name in REAL:
        split = real_split(name, part)
        rec, pair = rs.fit(rs.EASE(solver="sparse"), split.train, together=False), ["item", "user"]
        past, later = (each.to_frame()[pair].astype(str) for each in (split.train, split.test))
        had = set(past.itertuples(index=False, name=None))
        took = set(later[later["item"].isin(past["item"])].itertuples(index=False, name=None)) - had
        buyers = pd.Series(sorted(item for item, _ in took)).value_counts()
        items, heavy = buyers[buyers >= 5].index.tolist(), past["user"].value_counts().index[:2000]
        ours = set(rec.audience(items)[pair].astype(str).itertuples(index=False, name=None))
        theirs = {
            (item, user)
            for item in items
            for user in [each for each in heavy if (item, each) not in had][:100]
        }
        print(
            f"{name}: {len(ours & took) / len(ours):.2%} against "
            f"{len(theirs & took) / len(theirs):.2%} over {len(items):,} items; "
            f"{len(ours & theirs) / len(ours):.0%} are among the heaviest"
        )


if __name__ == "__main__":
    speeds = {job.__name__: job for job in (rules, audience, together, stock)}
    qualities = {job.__name__: job for job in (baskets, campaigns)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=[*speeds, *qualities])
    parser.add_argument("--part", choices=["validation", "test"], default="test")
    arguments = parser.parse_args()
    for job in arguments.jobs:
        print(f"\n{job}")
        speeds[job]() if job in speeds else qualities[job](arguments.part)
