"""Runs every case on a peer or on one of our models, each in a process that is free to crash."""

import importlib
import json
import sys
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from cases import CASES, outcome
from subjects import PEERS, Recsmith


def apart(title, subject):
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        try:
            return pool.submit(outcome, title, subject).result()
        except BrokenProcessPool:
            return "crash", ""


if __name__ == "__main__":
    name, out = sys.argv[1:]
    importlib.import_module(name if name in PEERS else "recsmith.recommender.fitting")
    subject = PEERS[name]() if name in PEERS else Recsmith(name)
    Path(out).write_text(json.dumps({title: apart(title, subject) for title in CASES}))
