"""Filling the report's template. Everything in it is escaped."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from recsmith.arrays import Array
from recsmith.data.catalogue import TITLE
from recsmith.data.taking import taken
from recsmith.data.timeline import format_time
from recsmith.data.weighting import Weighting
from recsmith.evaluation.metrics import written
from recsmith.report.findings import Findings, versions
from recsmith.report.slices import Slicer
from recsmith.runtime.terminal import duration

SAMPLE_USERS, SAMPLE_ITEMS, SHOWN_FEATURES = 3, 8, 10
# With this much of any two lists in common, everybody gets nearly the same.
SAME_LISTS = 0.5


class Sample(NamedTuple):
    """`lists` has, by model, each item's name and whether the user went on to like it."""

    items: int
    history: list[str]
    lists: dict[str, list[tuple[str, bool]]]


def summary(found: Findings) -> str:
    return _templates().get_template("summary.html").render(found=found)


def whole(found: Findings, samples: bool) -> str:
    from recsmith.report.charts import charts

    k, data, slicer = found.folds.objective.k, found.split.data, Slicer(found.folds)
    times = data.events.time
    return _templates().get_template("report.html").render(
        found=found,
        k=k,
        data=data,
        file=data.report.source and Path(data.report.source).name,
        period=None if times is None else [format_time(t)[:10] for t in (times.min(), times.max())],
        charts=charts(found),
        user_slices={each.name: slicer.by_user(each.lists) for each in found.tested},
        item_slices={each.name: slicer.by_item(each.lists) for each in found.tested},
        overlaps={each.name: slicer.overlap(each.lists) for each in found.tested},
        shown_features=SHOWN_FEATURES,
        same_lists=SAME_LISTS,
        samples=list(_samples(found)) if samples else [],
        versions=versions(),
    )  # fmt: skip


def _samples(found: Findings) -> Iterator[Sample]:
    """Cases by the length of their history alone, so that none is chosen to flatter a model.

    They are of the last fold, and of the models that the verdict is about.
    """
    compared = found.tested[0], found.baseline, found.network, found.floors[0]
    lists = {
        each.name: each.lists[0][-len(found.evaluator) :]
        for each in found.tested
        if each.status == "external" or any(each is other for other in compared)
    }
    evaluator, catalogue = found.evaluator, found.split.train.catalogue

    def names(items: Array) -> list[str]:
        ids = evaluator.items.listed(items)
        titles = [None] * len(ids)
        if catalogue is not None and TITLE in catalogue.attributes.column_names:
            titles = taken(catalogue.attributes[TITLE], catalogue.ids.find(ids)).to_pylist()
        return [
            str(each) if title is None else title for each, title in zip(ids, titles, strict=True)
        ]

    histories = Weighting(ordered=True).weigh(evaluator.cases.histories(found.split.train.items))
    warm = np.flatnonzero(evaluator.warm)
    by_length = warm[np.argsort(histories.lengths[warm], kind="stable")]
    places = (np.arange(SAMPLE_USERS) + 0.5) / SAMPLE_USERS * len(warm)
    for row in by_length[np.unique(places.astype(int))]:
        own, rows = histories.block(row, row + 1), np.array([row], np.int32)
        shown = {name: each[row, :SAMPLE_ITEMS] for name, each in lists.items()}
        yield Sample(
            len(own.indices),
            names(own.indices[np.argsort(-own.values)[:SAMPLE_ITEMS]]),
            {
                name: list(
                    zip(
                        names(items[items >= 0]),
                        evaluator.hits(items[None], rows)[0, items >= 0],
                        strict=True,
                    )
                )
                for name, items in shown.items()
            },
        )


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(str(__package__), "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "duration": duration,
        "fixed": _fixed,
        "signed": partial(written, sign="+"),
        "percent": "{:.0%}".format,
        "number": "{:,}".format,
    }
    return environment


def _fixed(value: float | None, digits: int | None = None) -> str:
    if value is None:
        return ""
    return written(value) if digits is None else f"{value:.{digits}f}"
