"""A recommender's answers as plain values, with no data frame on the way."""

from itertools import pairwise
from typing import Any

import numpy as np

from recsmith.arrays import Array
from recsmith.data.taking import listed
from recsmith.recommender import Recommender
from recsmith.recommender.answers import ListOptions, most_alike, ranked
from recsmith.recommender.explaining import Explanation, explained
from recsmith.recommender.query import Query
from recsmith.runtime.executor import Executor
from recsmith.server import schemas
from recsmith.server.metrics import FALLBACKS

Json = dict[str, Any]

HISTORY_ITEMS_AT_ONCE = 50_000


def lists(
    model: Recommender, users: Any, histories: Any, shape: schemas.Shaping, executor: Executor
) -> Json:
    options = ListOptions(
        shape.k,
        shape.allow,
        shape.exclude,
        shape.where,
        None,
        shape.repeats,
        shape.diversity,
        shape.cap,
    )
    asked, found = ranked(model, users, histories, options, executor)
    answers = []
    for row, fallback in enumerate(found.fallback.tolist()):
        positions = found.items[row, : np.count_nonzero(found.items[row] >= 0)]
        items = _items(model, positions, "score", found.scores[row, : len(positions)])
        if shape.reasons:
            why = explained(model.ranker, asked.request.block(row, row + 1), positions)
            for at, item in enumerate(items):
                item["reasons"] = _contributions(model, why, at, shape.reasons)
        answers.append({"items": items, "fallback": fallback})
    if fallbacks := int(np.count_nonzero(found.fallback)):
        FALLBACKS.inc(fallbacks)
    warnings = {"warnings": asked.warnings} if asked.warnings else {}
    return {"lists": answers, "unknown_items": asked.unknown, **warnings}


def one_list(model: Recommender, asked: schemas.Recommend, executor: Executor) -> Json:
    answer = lists(model, *asked.as_batch(), asked, executor)
    (first,) = answer.pop("lists")
    return {**first, **answer}


def batch(model: Recommender, asked: schemas.RecommendBatch, executor: Executor) -> Json:
    users, histories = asked.users, asked.histories
    if not histories or (users is not None and len(users) != len(histories)):
        return lists(model, users, histories, asked, executor)
    # No kernel looks at the clock, so long histories are ranked a few at a time.
    chunks = np.cumsum([len(each) for each in histories]) // HISTORY_ITEMS_AT_ONCE
    found, unknown = [], []
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(chunks)) + 1), len(histories)]):
        executor.check_time()
        part = lists(model, users and users[start:stop], histories[start:stop], asked, executor)
        found += part["lists"]
        unknown += part["unknown_items"]
    return {**part, "lists": found, "unknown_items": list(dict.fromkeys(unknown))}


def similar(model: Recommender, asked: schemas.Similar, executor: Executor) -> Json:
    (items,), (scores,) = most_alike(model, model.known_items([asked.item]), asked.k, executor)
    return {"items": _items(model, items[items >= 0], "score", scores[items >= 0])}


def explanation(model: Recommender, asked: schemas.Explain, executor: Executor) -> Json:
    query = Query(model, *asked.as_batch(), executor)
    found = explained(model.ranker, query.request, model.known_items([asked.item]))
    return {
        "score": float(found.scores[0]),
        "exact": found.exact,
        "fallback": found.fallback,
        "contributions": _contributions(model, found, 0, None),
        "unknown_items": query.unknown,
    }


def search(model: Recommender, asked: schemas.Search, executor: Executor) -> Json:
    """The most popular items whose title or ID holds every word."""
    import pyarrow.compute as pc

    fields = [
        model.items.values.cast("large_string"),
        *([] if model.titles is None else [model.titles]),
    ]
    matches = np.ones(len(model.items), bool)
    for word in asked.text.split():
        executor.check_time()
        found = (
            pc.match_substring(each, word, ignore_case=True).fill_null(False) for each in fields
        )
        matches &= np.logical_or.reduce([np.asarray(each) for each in found])
    items, popularity = np.flatnonzero(matches), model.ranker.popularity
    items = items[np.argsort(-popularity[items], kind="stable")[: asked.k]]
    return {"items": _items(model, items, "score", popularity[items])}


def _contributions(
    model: Recommender, found: Explanation, column: int, most: int | None
) -> list[Json]:
    rows = found.reasons(column, most)
    return _items(model, found.history[rows], "contribution", found.contributions[rows, column])


def _items(model: Recommender, positions: Array, name: str, numbers: Array) -> list[Json]:
    pairs = zip(model.items.listed(positions), numbers.tolist(), strict=True)
    items = [{"item": item, name: number} for item, number in pairs]
    if model.titles is not None:
        for item, title in zip(items, listed(model.titles, positions), strict=True):
            item["title"] = title
    return items
