"""Builds the portfolio that `compare` starts from. Only validation parts are read.

    RECSMITH_DATA=FOLDER python benchmarks/portfolio.py [TASK...] [--models A,B] [--seconds 20]

Each model is tuned on each task, and its best settings are recorded with their quality and cost.
A search starts from the records that there are, and what is not run again keeps its record, so
the file can be built in parts.
"""

import argparse
import json
import time
from pathlib import Path

from tasks import TASKS

import recsmith as rs
from recsmith.evaluation.evaluator import Evaluator
from recsmith.models import portfolio
from recsmith.models.ensembles.base import Ensemble
from recsmith.tuning.space import Space

USUAL_EVENTS = 400_000  # a larger log gets more time


def record(kind: type[rs.Model], split: rs.Split, repeats: bool, seconds: float) -> dict:
    """A model that gets no result in its time is given three times as long, once.

    The cost of a trial is in seconds of one core, whatever else the machine is doing.
    """
    kind().require_extras()
    options, wall, cpu = (
        {"repeats": repeats, "k": 20, "threads": 1},
        time.time(),
        time.process_time(),
    )
    try:
        found = rs.tune(kind, split, budget=seconds, **options)
    except rs.SettingError:
        found = rs.tune(kind, split, 1, budget=3 * seconds, **options)
    core_share = (time.process_time() - cpu) / (time.time() - wall)
    space = Space.of(kind(), split.validation, repeats)
    return {
        "quality": round(found.metrics["ndcg@20"], 4),
        "seconds": round(
            float(core_share * found.trials["seconds"][found.trials["error"] == ""].median()), 2
        ),
        "settings": {name: found.settings[name] for name in (*space.fitted, *space.after_fit)},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(TASKS)}")
    parser.add_argument("--models", type=lambda text: text.split(","))
    parser.add_argument("--seconds", type=float, default=20, help="for each model of each task")
    parser.add_argument("--out", type=Path, default=Path(portfolio.__file__).with_suffix(".json"))
    options = parser.parse_args()
    for name in options.tasks or TASKS:
        split, repeats = TASKS[name].split(), TASKS[name].repeats
        seconds = options.seconds * max(1, len(split.train) / USUAL_EVENTS)
        validation = Evaluator(split.validation, repeats, 1)
        for kind in map(rs.MODELS.get, options.models or rs.MODELS):
            if issubclass(kind, Ensemble) or not kind.suits(split, repeats):
                continue
            if kind().obstacle(validation):
                continue
            try:
                found = record(kind, split, repeats, seconds)
            except rs.RecsmithError as error:
                print(name, kind.name, error, flush=True)
                continue
            print(name, kind.name, found, flush=True)
            entries = json.loads(options.out.read_text())
            entry = entries.setdefault(name, {"shape": {}, "models": {}})
            entry["shape"] = portfolio.shape_of(split.validation, repeats)
            entry["models"][kind.name] = found
            options.out.write_text(as_json(entries))


def as_json(entries: dict) -> str:
    """With a line for each model, so that a change is easy to read."""

    def entry(name: str, shape: dict, models: dict) -> str:
        lines = ",\n".join(f'  "{n}": {json.dumps(models[n])}' for n in rs.MODELS if n in models)
        return f'"{name}": {{\n "shape": {json.dumps(shape)},\n "models": {{\n{lines}\n }}}}'

    return "{\n" + ",\n".join(entry(name, **each) for name, each in entries.items()) + "\n}\n"


if __name__ == "__main__":
    main()
