"""The speed of next-item, graph-filter and the second stages, on real and on generated data.

    RECSMITH_DATA=FOLDER python benchmarks/stages.py [simple] [reranker] [large]

`reranker` runs RecTools' CandidateRankingModel beside ours, over the same three members.
"""

import asyncio
import subprocess
import sys

import numpy as np
from datasets import generated
from peers import HERE, WORK, python_of
from serving import latencies, ours, timed
from tasks import TASKS

import recsmith as rs

MEMBERS = [rs.EASE(l2=500), rs.ItemKNN(neighbours=100), rs.Popular(days=14)]


def report(title: str, model: rs.Model, data: rs.Interactions, repeats: bool) -> rs.Recommender:
    """The better of two fits, so that no compiling is counted."""
    fits = [timed(lambda: rs.fit(model, data, repeats=repeats, together=False)) for _ in range(2)]
    rec, users = fits[0][0], data.users.to_list()[:300]
    single = [timed(lambda user=user: rec.recommend([user]))[1] for user in users]
    print(
        f"{title}: fit {min(seconds for _, seconds in fits):.2f} s; lists for {len(rec.users):,} "
        f"users {timed(rec.recommend)[1]:.2f} s; one user {1000 * np.median(single):.2f} ms",
        flush=True,
    )
    return rec


def simple() -> None:
    for name, model in (("diginetica", rs.NextItem()), ("gowalla", rs.GraphFilter())):
        report(f"{model.name}, {name}", model, rs.read(TASKS[name].file("train")), False)


def reranker() -> None:
    for name in ("retail-new", "retail-repeats"):
        task, lists = TASKS[name], WORK / "two-stages.csv"
        split = task.split()
        rec = report(f"reranker, {name}", rs.Reranker(members=MEMBERS), split.train, task.repeats)
        script = HERE / "workers" / "two_stages_with_rectools.py"
        command = [python_of("rectools"), script, task.file("train"), lists, str(task.repeats)]
        seconds = map(float, subprocess.check_output(command, text=True).split()[-2:])
        print("RecTools: fit {:.2f} s; lists {:.2f} s".format(*seconds))
        qualities = (
            rs.evaluate_lists(each, split, 10, repeats=task.repeats).metrics["ndcg@10"]
            for each in (rec.recommend(), lists)
        )
        print("NDCG@10: ours {:.4f}, RecTools {:.4f}".format(*qualities))
    rec.save(WORK / "served")
    with ours(WORK / "served") as (port, _, _):
        taken = asyncio.run(latencies(port, 100, users=rec.users.to_list()))
    print(f"Served at 100 requests a second: p99 {1000 * np.quantile(taken, 0.99):.1f} ms")


def large() -> None:
    data, members = rs.read(generated(150_000, 100_000, 3_000_000)), "item-knn,rp3beta"
    report("blend, 3M generated events", rs.Blend(members=members), data, False)
    report("reranker, 3M generated events", rs.Reranker(members=members), data, False)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["simple", "reranker", "large"]:
        globals()[part]()
