"""Settings that did well on other logs, so that a search starts near its end.

`benchmarks/portfolio.py` writes `portfolio.json`, from the validation parts of public data sets.
A log takes the settings of those whose shape is nearest to its own.
"""

import json
import math
from collections.abc import Mapping
from functools import cache, partial
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from recsmith.data.catalogue import has_features
from recsmith.data.interactions import Interactions
from recsmith.data.split import Split

#: What a difference of 1 in each part of a shape counts. Sizes are in powers of ten.
WEIGHTS = {
    "users": 0.3,
    "items": 0.7,
    "events_per_user": 1.0,
    "events_per_item": 0.7,
    "basket_size": 1.0,
    "timed": 1.0,
    "features": 1.0,
    "in_order": 2.0,
    "by_prefix": 1.0,
    "repeats": 2.0,
    "new_items": 4.0,
}
N_NEAREST = 2
FARTHER_TRUST = 0.97  # for each unit of distance
# Past this distance a log has too little in common with another to take its settings untried.
MAX_DISTANCE = 2.0


class Prior(NamedTuple):
    """What to expect of a model: its quality as a share of the best model's, the seconds of a
    trial, and the settings to try first. A model with no record is taken to be good and quick.
    """

    quality: float = 1.0
    seconds: float = 0.0
    settings: tuple[dict[str, Any], ...] = ()


NO_PRIOR = Prior()


def shape_of(split: Split, repeats: bool) -> dict[str, float]:
    form = {"in_order": split.in_order, "by_prefix": split.by_prefix}
    form["new_items"] = split.of_new_items
    return _shape_of_log(split.train, repeats) | {name: float(flag) for name, flag in form.items()}


def default_settings(name: str, data: Interactions, repeats: bool) -> dict[str, Any]:
    """The model's best settings on the log that is most like `data`, if any is alike enough."""
    distance = partial(_distance, _shape_of_log(data, repeats))
    alike = [e for e in load().values() if name in e["models"] and distance(e) <= MAX_DISTANCE]
    return min(alike, key=distance)["models"][name]["settings"] if alike else {}


def priors(split: Split, repeats: bool) -> dict[str, Prior]:
    """By the name of each model that has a record."""
    shape, found = shape_of(split, repeats), {}
    distance = partial(_distance, shape)

    def growth(entry: Mapping[str, Any]) -> float:
        """A trial takes time in step with the events."""
        sizes = (shape[name] - entry["shape"][name] for name in ("users", "events_per_user"))
        return float(10 ** sum(sizes))

    entries = sorted(load().values(), key=distance)
    for name in {name for entry in entries for name in entry["models"]}:
        nearest = [entry for entry in entries if name in entry["models"]][:N_NEAREST]
        records, weights = (
            [e["models"][name] for e in nearest],
            [np.exp(-distance(e)) for e in nearest],
        )
        bests = [max(each["quality"] for each in e["models"].values()) for e in nearest]
        # A record from a less alike log, since the nearest has none, promises less.
        trust = FARTHER_TRUST ** (distance(nearest[0]) - distance(entries[0]))
        found[name] = Prior(
            trust
            * float(np.average(np.divide([r["quality"] for r in records], bests), weights=weights)),
            records[0]["seconds"] * growth(nearest[0]),
            tuple(record["settings"] for record in records),
        )
    return found


@cache
def load() -> dict[str, Any]:
    entries: dict[str, Any] = json.loads(files(__package__).joinpath("portfolio.json").read_bytes())
    return entries


def _shape_of_log(data: Interactions, repeats: bool) -> dict[str, float]:
    users, items = data.shape
    baskets = data.histories(data.users, data.items).baskets().max() + 1
    sizes = {
        "users": users,
        "items": items,
        "events_per_user": len(data) / users,
        "events_per_item": len(data) / items,
        "basket_size": len(data) / baskets,
    }
    flags = {
        "timed": data.timeline is not None,
        "features": has_features(data.catalogue),
        "repeats": repeats,
    }
    shape = {name: math.log10(size) for name, size in sizes.items()} | flags
    return {name: round(float(value), 2) for name, value in shape.items()}


def _distance(shape: Mapping[str, float], entry: Mapping[str, Any]) -> float:
    return float(sum(WEIGHTS[name] * abs(shape[name] - entry["shape"][name]) for name in shape))
