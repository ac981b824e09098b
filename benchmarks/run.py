"""Runs recsmith beside its peers on the same data and cores, and prints a Markdown table.

    python benchmarks/run.py [ROW...] [--only LIBRARY,...] [--data NAME]

A row's name may be a prefix. Needs Linux, and RECSMITH_DATA for the rows on real data.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass, field, replace

import numpy as np
from datasets import GENERATED, REAL, prepared, real_split
from peers import HERE, WORK, python_of

import recsmith as rs

OURS = "recsmith"


@dataclass(frozen=True)
class Row:
    """`per` divides the time, where the timed job repeats the thing of interest."""

    job: str
    data: str
    peers: str
    settings: dict = field(default_factory=dict)
    per: int = 1


IALS = {"factors": 64, "epochs": 15, "unobserved": 0.02, "l2": 1.0}
VAE = {"hidden": 600, "latent": 200, "batch_size": 500}
UNJUDGED = {"l2": 500, "judged": False}
ROWS = {
    "ease-ml-1m": Row("ease", "ml-1m", "irspack lenskit rectools", {"l2": 500}),
    "ease-10k": Row("ease", "generated-10k", "plain irspack lenskit", UNJUDGED),
    "ease-20k": Row("ease", "generated-20k", "plain irspack", UNJUDGED),
    "sparse-ease-gowalla": Row("sparse_ease", "gowalla", "", {"l2": 80}),
    "sparse-ease-1m": Row("sparse_ease", "generated-1m", "", {"l2": 80, "judged": False}),
    "slim": Row("slim", "ml-1m", "irspack", {"l1": 3, "l2": 299}),
    "knn": Row("knn", "gowalla", "implicit irspack", {"neighbours": 100}),
    "ials": Row("ials", "gowalla", "irspack implicit", IALS),
    "top-ease": Row("top_ease", "ml-1m", "rectools irspack lenskit", {"l2": 500}),
    "top-knn": Row("top_knn", "gowalla", "implicit", {"neighbours": 100}),
    "top-ials": Row("top_ials", "gowalla", "implicit", IALS),
    "one-user": Row("one_user", "ml-1m", "lenskit rectools", {"l2": 500, "users": 100}, per=100),
    "cdae-epoch": Row(
        "cdae", "ml-1m", "recbole", {"hidden": 100, "epochs": 10, "batch_size": 256}, per=10
    ),
    "vae-epoch-ml-1m": Row(
        "mult_vae", "ml-1m", "cornac recbole plain", {**VAE, "epochs": 5}, per=5
    ),
    "vae-epoch-20k": Row(
        "mult_vae", "generated-20k-sample", "plain", {**VAE, "epochs": 2, "judged": False}, per=2
    ),
    "vae-epoch-1m": Row("mult_vae", "generated-1m", "", {"epochs": 1, "judged": False}),
    "vae-quality": Row(
        "vae_to_quality", "gowalla", "plain", {"hidden": 600, "latent": 200, "epochs": 3}
    ),
    "bpr": Row("bpr", "ml-1m", "implicit", {"factors": 64}),
    "lightning": Row(
        "lightning", "ml-1m", "plain", {"hidden": 100, "epochs": 10, "batch_size": 256}, per=10
    ),
    "tune": Row("tune", "ml-1m", "irspack", {"trials": 20}),
    "read": Row("read", "generated-csv", "plain"),
}


def measure(row: Row, library: str) -> dict:
    out = WORK / "result"
    lists = out.with_suffix(".npy")
    lists.unlink(missing_ok=True)
    arguments = [library, row.job, prepared(row.data, WORK), json.dumps(row.settings), out]
    command = [python_of(library), HERE / "workers" / "harness.py", *arguments]
    subprocess.run(command, cwd=WORK, check=True, capture_output=True, text=True)
    result = json.loads(out.read_text())
    quality = ndcg(row.data, np.load(lists)) if lists.exists() and row.data in REAL else ""
    return {**result, "seconds": result["seconds"] / row.per, "ndcg": quality}


def ndcg(data: str, lists: np.ndarray) -> str:
    """Every library's lists go through the one evaluator."""
    train, test = real_split(data)
    rows, places = np.nonzero(lists >= 0)
    users, items = np.unique(train["user"])[rows], np.unique(train["item"])[lists[rows, places]]
    split = rs.split.given(train, test)
    return f"{rs.evaluate_lists({'user': users, 'item': items}, split, 20).metrics['ndcg@20']:.4f}"


def report(name: str, row: Row, only: list[str] | None) -> bool:
    ours, whole = None, True
    for library in [OURS, *(peer for peer in row.peers.split() if only is None or peer in only)]:
        try:
            result = measure(row, library)
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"{name}, {library}: {getattr(error, 'stderr', None) or error}", file=sys.stderr)
            whole = False
            continue
        ours = result["seconds"] if library == OURS else ours
        ratio = f"{result['seconds'] / ours:.2f}x" if ours and library != OURS else ""
        memory = f"{result['peak']:,.0f} (+{result['growth']:,.0f})"
        print(
            f"| {name} | {library} | {result['seconds']:.3g} | {ratio} | {memory} | "
            f"{result['ndcg']} |",
            flush=True,
        )
    return whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--only", type=lambda text: text.split(","), help="the peers to run")
    parser.add_argument("--data", choices=[*REAL, *GENERATED], help="in place of each row's own")
    options = parser.parse_args()
    chosen = [name for name in ROWS if name.startswith(tuple(options.rows or [""]))]
    if not chosen:
        parser.error("no such row")
    print(
        "| Row | Library | Seconds | Against ours | Peak MB (during the job) | NDCG@20 "
        "|\n|---|---|--:|--:|--:|--:|"
    )
    rows = {name: replace(ROWS[name], data=options.data or ROWS[name].data) for name in chosen}
    outcomes = [report(name, row, options.only) for name, row in rows.items()]
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
