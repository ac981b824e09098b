"""Runs `compare` on real data, and prints its winner's test figures as a Markdown table.

    RECSMITH_DATA=FOLDER python benchmarks/quality.py diginetica=2m tafeng=1m [--seeds 3]

Every choice is made on validation data. With several seeds, a figure is their median. With
`--without-own`, the portfolio has no entry from the data set that is measured.
"""

import argparse
import time

import numpy as np
from tasks import TASKS

import recsmith as rs
from recsmith.models import portfolio

ENTRIES = dict(portfolio.load())


def leave_out(name: str) -> None:
    """Take the entries of this task's data set out of the portfolio, and put the others back."""
    portfolio.load().update(ENTRIES)
    for other in ENTRIES:
        if TASKS[other].folder == TASKS[name].folder:
            del portfolio.load()[other]


def measure(name: str, budget: str, options: argparse.Namespace) -> str:
    task, runs = TASKS[name], []
    if options.without_own:
        leave_out(name)
    for seed in range(options.seeds):
        started = time.perf_counter()
        verdict = rs.compare(
            task.split(), options.models, budget=budget, k=task.k, repeats=task.repeats, seed=seed
        )
        runs.append((verdict, time.perf_counter() - started))
        if options.verbose:
            print(verdict, flush=True)

    def figures(result_of) -> str:
        results = [result_of(verdict) for verdict, _ in runs]
        if None in results:
            return f"none in {results.count(None)} of {len(runs)} runs"
        rows = [[each.metrics[metric] for metric in task.metrics] for each in results]
        names = dict.fromkeys(each.name for each in results)
        return f"{' / '.join(f'{m:.4f}' for m in np.median(rows, axis=0))} ({', '.join(names)})"

    cells = [name, " / ".join(task.metrics), budget, f"{max(s for _, s in runs):.0f} s"]
    cells += map(figures, (lambda v: v[v.winner], lambda v: v.baseline, lambda v: v.network))
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help=f"TASK=BUDGET, of {', '.join(TASKS)}")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--models", help="as for compare")
    parser.add_argument("--without-own", action="store_true")
    parser.add_argument("--verbose", action="store_true", help="print each verdict too")
    options = parser.parse_args()
    print("| Data | Metric | Budget | Longest | Winner | Best simple model | Best network |")
    print("|---" * 7 + "|")
    for run in options.runs:
        print(measure(*run.split("="), options), flush=True)


if __name__ == "__main__":
    main()
