"""The time in which `compare` reaches the quality that irspack's tuning ends at.

    RECSMITH_DATA=FOLDER python benchmarks/tuning.py ml-1m gowalla [--peer-seconds 600]

irspack tunes RP3beta, item KNN, iALS and EASE with its default 20 trials each. If it is stopped
first, its quality is that of the models that it finished. Our portfolio lacks the data set.
"""

import argparse
import subprocess
import time
from contextlib import suppress

from peers import HERE, WORK, python_of
from quality import leave_out
from tasks import TASKS

import recsmith as rs

BUDGETS = 2, 3, 5, 8, 12, 20, 30, 60, 120, 300
MODELS, METRIC = "ease,item-knn,rp3beta,ials", "ndcg@20"


def measure(name: str, peer_seconds: float) -> None:
    task, lists = TASKS[name], WORK / "tuned-lists.csv"
    script, split = HERE / "workers" / "tuning_with_irspack.py", task.split()
    lists.unlink(missing_ok=True)
    command, started = [python_of("irspack"), script, task.file("train"), lists], time.time()
    with suppress(subprocess.TimeoutExpired):
        subprocess.run(command, stderr=subprocess.DEVNULL, timeout=peer_seconds, check=True)
    theirs, goal = time.time() - started, rs.evaluate_lists(lists, split, 20).metrics[METRIC]
    print(f"{name}: irspack {goal:.4f} in {theirs:.0f} s", flush=True)
    leave_out(name)
    for budget in BUDGETS:
        started = time.time()
        verdict = rs.compare(task.split(), MODELS, budget=budget, k=20)
        ours, reached = time.time() - started, verdict[verdict.winner].metrics[METRIC]
        print(f"{name}: {verdict.winner} {reached:.4f} in {ours:.1f} s, {theirs / ours:.0f}x")
        if reached >= goal:
            break


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--peer-seconds", type=float, default=600)
    options = parser.parse_args()
    for each in options.tasks:
        measure(each, options.peer_seconds)
