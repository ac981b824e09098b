"""How the command line behaves: its help, a first fit, one thread, and Ctrl-C.

    python benchmarks/habits.py [help] [compiling] [threads] [interrupts]

All logs are generated. Needs Linux.
"""

import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from datasets import GENERATED, generated
from peers import WORK

import recsmith as rs

RECSMITH = Path(sys.executable).with_name("recsmith")
# Seconds after its start at which a job is interrupted: while importing, reading and fitting.
MOMENTS = (0.5, 2, 6)
LONG_JOBS = [
    "fit --model ease",
    "fit --model ease --set solver=sparse",
    "fit --model slim",
    "fit --model pure-svd --set factors=256",
    "fit --model ials --set factors=256",
    "fit --model mult-vae",
    "fit --model sequence-tower",
    "evaluate --model user-knn",
    "compare",
]


def log_file(name, *sizes):
    if not (path := WORK / name).exists():
        generated(*sizes).to_csv(path, index=False)
    return path


def run(arguments, **variables):
    """Seconds by the clock, and of CPU."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [RECSMITH, *arguments.split()]
    subprocess.run(command, env=os.environ | variables, check=True, capture_output=True, cwd=WORK)
    seconds, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, sum(after[:2]) - sum(before[:2])


def help():
    for command in ("--help", "compare --help"):
        print(f"{command}: {min(run(command)[0] for _ in range(9)):.2f} s")


def compiling():
    """With no kernel compiled, and then again."""
    log = log_file("small.csv", 500, 200, 10_000)
    for name, model in rs.MODELS.items():
        epochs = "--set epochs=1" * ("epochs" in model().settings)
        if name != "content-knn":
            with tempfile.TemporaryDirectory() as cache:
                command = f"fit {log} --model {name} {epochs} --out {cache}/model"
                first, second = (run(command, NUMBA_CACHE_DIR=cache)[0] for _ in range(2))
            print(f"fit {name}: {first:.1f} s, then {second:.1f} s", flush=True)


def threads():
    log = log_file("medium.csv", 30_000, 5000, 1_500_000)
    for command in (
        f"inspect {log}",
        f"fit {log} --model mult-vae --set epochs=1 --out model",
        f"fit {log} --model ials --index --out model",
        f"fit {log} --model ease --out model",
        "recommend model --k 100 --out lists.parquet",
        "similar model --item 1",
        f"compare {log} --budget 15s",
    ):
        seconds, busy = run(f"{command} --threads 1")
        print(f"{command.replace(str(log), 'LOG')}: {busy / seconds:.2f} cores", flush=True)


def interrupted(arguments, moment):
    """The seconds that it takes to end, and anything wrong with how it does."""
    with tempfile.TemporaryDirectory() as folder:
        job = subprocess.Popen(
            [RECSMITH, *arguments],
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        time.sleep(moment)
        job.send_signal(signal.SIGINT)
        started, said = time.perf_counter(), job.communicate()[1]
        seconds = time.perf_counter() - started
        # A training's checkpoint and a search's journal are kept, to resume from.
        files = [p.name for p in Path(folder).rglob("*.*") if p.is_file()]
        left = [name for name in files if not name.endswith((".pt", ".jsonl"))]
    return (
        f"{seconds:.1f}{' with a traceback' * ('Traceback' in said)}{f' left {left}' * bool(left)}"
    )


def interrupts():
    log = log_file("large.csv", *GENERATED["generated-20k"])
    for job in LONG_JOBS:
        arguments = [*job.split(), log, *["--out", "out"] * (not job.startswith("evaluate"))]
        print(f"{job}: {', '.join(interrupted(arguments, at) for at in MOMENTS)}", flush=True)


if __name__ == "__main__":
    for job in (help, compiling, threads, interrupts):
        if job.__name__ in (sys.argv[1:] or [job.__name__]):
            job()
    shutil.rmtree(WORK / "model", ignore_errors=True)
