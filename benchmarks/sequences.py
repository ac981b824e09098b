"""Time to equal NDCG: `sequence-tower` at its defaults beside RecTools' SASRec.

    python benchmarks/sequences.py [beauty] [ml-1m] [--seconds 180]

Both are judged on the validation part of `leave_last`, by one evaluator. Our time is a whole
`rs.fit`; the peer's is its epochs alone. The peer is stopped once it reaches our best NDCG, or
after the epoch in which it passes `--seconds`. Needs RECSMITH_DATA.
"""

import argparse
import json
import subprocess
import time
from dataclasses import replace

import pandas as pd
from datasets import ordered_log
from peers import HERE, WORK, python_of

import recsmith as rs

K = 10
JUDGED_USERS = 6000  # listing for more after every epoch would outlast the training
OUR_EPOCHS = {"beauty": (1, 2, 4, 8), "ml-1m": (1, 2, 4)}
# It pays for padding, so its length suits the histories. On Beauty's catalogue its sampled softmax
# takes half the time of the full one, and bfloat16 did not help.
SASREC = {"n_factors": 64, "n_blocks": 2, "n_heads": 2, "lr": 0.003, "batch_size": 64}
SAMPLED = {"loss": "sampled_softmax", "n_negatives": 128}
PEER_SETTINGS = {
    "beauty": SASREC | SAMPLED | {"session_max_len": 20, "dropout_rate": 0.3},
    "ml-1m": SASREC | {"loss": "softmax", "session_max_len": 100, "dropout_rate": 0.1},
}


def validation_split(name):
    split = rs.split.leave_last(rs.read(ordered_log(name))).validation
    held = split.test.to_frame()
    return rs.split.given(split.train, held.sample(min(JUDGED_USERS, len(held)), random_state=0))


def ndcg(lists, split):
    return rs.evaluate_lists(lists, split, K).metrics[f"ndcg@{K}"]


def our_curve(split, ladder):
    """Seconds and NDCG of a new fit for each number of epochs."""
    rs.fit(rs.SequenceTower(epochs=1), split.train.to_frame().head(1000))  # imports and compiles
    for epochs in ladder:
        started = time.perf_counter()
        fitted = rs.fit(rs.SequenceTower(epochs=epochs), replace(split.train), together=False)
        seconds = time.perf_counter() - started
        yield seconds, ndcg(fitted.recommend(split.test.users.to_list(), k=K), split)


def peer_curve(split, settings, goal, limit):
    """Seconds and NDCG after each epoch. The peer waits while its lists are judged."""
    train, users, lists = (WORK / f"sequences-{part}.csv" for part in ("train", "users", "lists"))
    split.train.to_frame().to_csv(train, index=False)
    pd.DataFrame({"user": split.test.users.to_list()}).to_csv(users, index=False)
    script, pipe = HERE / "workers" / "sasrec_epochs.py", subprocess.PIPE
    command = [python_of("rectools"), script, train, users, lists, str(K), json.dumps(settings)]
    with subprocess.Popen(command, cwd=WORK, stdin=pipe, stdout=pipe, text=True) as peer:
        seconds = quality = 0
        while seconds < limit and quality < goal:
            print("another epoch", file=peer.stdin, flush=True)
            if not (answer := peer.stdout.readline()):
                raise SystemExit("RecTools failed; its error is above.")
            seconds, quality = float(answer), ndcg(pd.read_csv(lists), split)
            yield seconds, quality


def report(name, limit):
    split = validation_split(name)
    ours = list(our_curve(split, OUR_EPOCHS[name]))
    theirs = list(peer_curve(split, PEER_SETTINGS[name], max(q for _, q in ours), limit))
    for epochs, (seconds, quality) in zip(OUR_EPOCHS[name], ours, strict=True):
        reached = next((taken for taken, found in theirs if found >= quality), None)
        taken, over = (theirs[-1][0], "over ") if reached is None else (reached, "")
        print(
            f"| {name} | {epochs} | {quality:.4f} | {seconds:.1f} | {over}{taken:.0f} | "
            f"{over}{taken / seconds:.1f}x |",
            flush=True,
        )
    steps = ", ".join(f"{quality:.4f} at {seconds:.0f} s" for seconds, quality in theirs)
    return f"RecTools on {name}, by epoch: {steps}."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", help=f"any of {', '.join(OUR_EPOCHS)}")
    parser.add_argument("--seconds", type=float, default=180, help="the peer's time on each")
    options = parser.parse_args()
    if set(options.data) - set(OUR_EPOCHS):
        parser.error("no such data")
    print(
        f"| Data | Our epochs | NDCG@{K} | Our seconds | RecTools' seconds | Against ours "
        "|\n|---|--:|--:|--:|--:|--:|"
    )
    notes = [report(name, options.seconds) for name in options.data or OUR_EPOCHS]
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
