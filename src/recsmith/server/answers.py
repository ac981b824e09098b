"""A recommender's answers as plain values, with no data frame on the way."""

from itertools import pairwise
from typing import Any

import numpy as np

from recsmith.arrays import Array
from recsmith.data.ids import Ids
from recsmith.data.taking import listed
from recsmith.recommender import Recommender, answers
from recsmith.recommender.answers import Answer
from recsmith.recommender.attributes import Attributes
from recsmith.recommender.audience import audience as audience_of
from recsmith.recommender.explaining import Explanation, explained
from recsmith.recommender.query import Query
from recsmith.runtime.executor import Executor
from recsmith.server import schemas
from recsmith.server.metrics import FALLBACKS

Json = dict[str, Any]

HISTORY_ITEMS_AT_ONCE = 50_000


def lists(
    model: Recommender, users: Any, histories: Any, shape: schemas.Explained, executor: Executor
) -> Json:
    answer = answers.recommended(model, users, histories, shape.k, shape.rules(), executor)
    found = _lists(model, answer, shape)
    for each, position in zip(found, answer.asked.request.users.tolist(), strict=True):
        if users and position < 0:
            each["unknown_user"] = True
    return {"lists": found, "unknown_items": answer.asked.unknown}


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
    items = model.known_items([asked.item], model.all_items)
    answer = answers.similar(model, items, asked.user, asked.k, asked.rules(), executor)
    return {"items": _entries(model.attributes, answer, 0, asked)}


def together(model: Recommender, asked: schemas.Together, executor: Executor) -> Json:
    answer = answers.together(model, [asked.basket], asked.user, asked.k, asked.rules(), executor)
    (found,) = _lists(model, answer, asked)
    if asked.user is not None and asked.user not in model.users:
        found["unknown_user"] = True
    from_baskets = model.basket_ranker is not None
    return {**found, "unknown_items": answer.asked.unknown, "from_baskets": from_baskets}


def audience(model: Recommender, asked: schemas.Audience, executor: Executor) -> Json:
    items = model.known_items([asked.item], model.all_items)
    answer = audience_of(model, items, asked.k, asked.rules(), executor)
    return {"users": _entries(model.user_attributes, answer, 0, asked)}


def explanation(model: Recommender, asked: schemas.Explain, executor: Executor) -> Json:
    query = Query(model, *asked.as_batch(), executor)
    found = explained(model.ranker, query.request, model.known_items([asked.item]))
    return {
        "score": float(found.scores[0]),
        "exact": found.exact,
        "fallback": found.fallback,
        "contributions": _contributions(model, model.items, found, 0, None),
        "unknown_items": query.unknown,
    }


def search(model: Recommender, asked: schemas.Search, executor: Executor) -> Json:
    """The most popular items whose title or ID holds every word."""
    import pyarrow.compute as pc

    ids, titles = model.all_items, model.attributes.titles
    fields = [ids.values.cast("large_string"), *([] if titles is None else [titles])]
    matches = np.ones(len(ids), bool)
    for word in asked.text.split():
        executor.check_time()
        found = (
            pc.match_substring(each, word, ignore_case=True).fill_null(False) for each in fields
        )
        matches &= np.logical_or.reduce([np.asarray(each) for each in found])
    items = np.flatnonzero(matches)
    popularity = np.pad(model.ranker.popularity, (0, len(ids) - len(model.items)))
    items = items[np.argsort(-popularity[items], kind="stable")[: asked.k]]
    return {"items": _named(model.attributes, ids, items, "score", popularity[items])}


def _lists(model: Recommender, answer: Answer, shape: schemas.Explained) -> list[Json]:
    (asked, found, ranker), made = answer, []
    for row, fallback in enumerate(found.fallback.tolist()):
        items = _entries(model.attributes, answer, row, shape)
        if shape.reasons:
            why = explained(
                ranker, asked.request.block(row, row + 1), found.items[row, : len(items)]
            )
            for at, item in enumerate(items):
                item["reasons"] = _contributions(model, asked.items, why, at, shape.reasons)
        made.append({"items": items, "fallback": fallback})
        if fallback:
            FALLBACKS.inc()
    return made


def _entries(
    attributes: Attributes, answer: Answer, row: int, shape: schemas.Shaping
) -> list[Json]:
    positions, scores = answer.lists.items[row], answer.lists.scores[row]
    if positions[-1] < 0:
        positions, scores = positions[positions >= 0], scores[positions >= 0]
    entries = _named(attributes, answer.asked.items, positions, "score", scores)
    for name in shape.columns or ():
        for entry, cell in zip(entries, listed(attributes.column(name), positions), strict=True):
            entry.setdefault("columns", {})[name] = cell
    return entries


def _contributions(
    model: Recommender, ids: Ids, found: Explanation, column: int, most: int | None
) -> list[Json]:
    rows = found.reasons(column, most)
    numbers = found.contributions[rows, column]
    return _named(model.attributes, ids, found.history[rows], "contribution", numbers)


def _named(
    attributes: Attributes, ids: Ids, positions: Array, name: str, numbers: Array
) -> list[Json]:
    pairs, role = zip(ids.listed(positions), numbers.tolist(), strict=True), attributes.role
    entries = [{role: each, name: number} for each, number in pairs]
    if attributes.titles is not None:
        for entry, title in zip(entries, listed(attributes.titles, positions), strict=True):
            entry["title"] = title
    return entries
