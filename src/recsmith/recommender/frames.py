"""Answers as data frames in the user's own IDs."""

from typing import Any

import numpy as np
import pandas as pd

from recsmith.arrays import Array, Floats, Indices
from recsmith.data.catalogue import TITLE
from recsmith.data.frames import frame_of, text_column
from recsmith.data.ids import id_text
from recsmith.errors import some
from recsmith.recommender.explaining import Explanation, explained
from recsmith.recommender.parts import Parts
from recsmith.recommender.query import Query
from recsmith.runtime.options import log
from recsmith.scoring import vectors
from recsmith.scoring.ranker import Lists


def of_lists(parts: Parts, asked: Query, lists: Lists, reasons: int) -> pd.DataFrame:
    rows, table = _table(parts, lists.items, lists.scores)
    frame = frame_of({"user": asked.labels(rows), **table, "fallback": lists.fallback[rows]})
    if reasons:
        frame["reasons"] = pd.Series(_reasons(parts, asked, lists, reasons), dtype=object)
    return _noting_unknown(frame, asked)


def of_similar(parts: Parts, queries: Indices, items: Indices, scores: Floats) -> pd.DataFrame:
    rows, table = _table(parts, items, scores)
    return frame_of({"query": parts.items.labels(queries[rows]), **table})


def of_explanation(parts: Parts, asked: Query, found: Explanation) -> pd.DataFrame:
    order = found.reasons(0)
    history, contributions = found.history[order], found.contributions[order, 0]
    frame = frame_of(
        {
            "item": parts.items.labels(history),
            "contribution": contributions,
            **_titles(parts, history),
        }
    )
    frame.attrs |= {
        "score": float(found.scores[0]),
        "exact": found.exact,
        "fallback": found.fallback,
    }
    return _noting_unknown(frame, asked)


def of_ratings(parts: Parts, users: list[Any], items: list[Any]) -> pd.DataFrame:
    rows, distinct = pd.factorize(np.array([id_text(user) for user in users], object))
    request = parts.ranker.prepared(Query(parts, distinct, None).request)
    columns = parts.items.find(items)
    scorer = vectors.as_embedding(parts.ranker.scorer, parts.name)
    assert scorer.rating_scale is not None
    means = np.full(len(items), scorer.rating_scale[1], np.float32)
    if (
        parts.data.events.rating is not None and (columns < 0).any()
    ):  # some may have only low ratings
        low = parts.data.disliked_items
        found = low.find(items)
        means[found >= 0] = parts.data.mean_ratings(low)[found[found >= 0]]
    rating = scorer.ratings(request, rows.astype(np.int32), columns, means)
    unknown = (request.users[rows] < 0) | (columns < 0)
    return pd.DataFrame({"user": users, "item": items, "rating": rating, "fallback": unknown})


def of_item_item(parts: Parts, items: Any) -> pd.DataFrame:
    order = parts.items.natural_order()
    rows = order if items is None else parts.known_items(items)
    matrix = vectors.item_item(parts.ranker.scorer, parts.name, rows, len(order))[:, order]
    return pd.DataFrame(matrix, parts.items.labels(rows), parts.items.labels(order), copy=False)


def _table(parts: Parts, items: Indices, scores: Floats) -> tuple[Array, dict[str, Any]]:
    """Lists as columns, and the list that each of their rows belongs to."""
    listed = items >= 0
    rows, places = listed.nonzero()
    chosen = items[listed]
    table = {"item": parts.items.labels(chosen), "rank": places + 1, "score": scores[listed]}
    return rows, table | _titles(parts, chosen)


def _titles(parts: Parts, items: Indices) -> dict[str, Any]:
    return {} if parts.titles is None else {TITLE: text_column(parts.titles, items)}


def _reasons(parts: Parts, asked: Query, lists: Lists, most: int) -> list[list[Any]]:
    reasons = []
    for row, items in enumerate(lists.items):
        found = explained(parts.ranker, asked.request.block(row, row + 1), items[items >= 0])
        reasons += [
            parts.items.listed(found.history[found.reasons(at, most)])
            for at in range(len(found.scores))
        ]
    return reasons


def _noting_unknown(frame: pd.DataFrame, asked: Query) -> pd.DataFrame:
    for warning in asked.warnings:
        log.warning("%s", warning)
    if asked.unknown:
        frame.attrs["unknown_items"] = asked.unknown
        log.warning("Skipped items that the model does not know: %s.", some(asked.unknown))
    return frame
