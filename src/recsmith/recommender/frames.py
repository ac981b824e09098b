"""Answers as data frames in the user's own IDs."""

from typing import Any

import numpy as np
import pandas as pd

from recsmith.arrays import Array, Floats, Indices
from recsmith.data.catalogue import TITLE
from recsmith.data.frames import frame_of, text_column
from recsmith.data.ids import id_text
from recsmith.errors import SettingError, some
from recsmith.recommender.explaining import Explanation, explained
from recsmith.recommender.query import Query
from recsmith.recommender.state import RecommenderState
from recsmith.runtime.memory import require_memory
from recsmith.runtime.options import log
from recsmith.scoring.linear import DenseWeights
from recsmith.scoring.ranker import Lists
from recsmith.scoring.scorer import Request


def of_lists(rec: RecommenderState, asked: Query, lists: Lists, reasons: int) -> pd.DataFrame:
    rows, table = _table(rec, lists.items, lists.scores)
    frame = frame_of({"user": asked.labels(rows), **table, "fallback": lists.fallback[rows]})
    if reasons:
        frame["reasons"] = pd.Series(_reasons(rec, asked, lists, reasons), dtype=object)
    return _noting_unknown(frame, asked)


def of_similar(
    rec: RecommenderState, queries: Indices, items: Indices, scores: Floats
) -> pd.DataFrame:
    rows, table = _table(rec, items, scores)
    return frame_of({"query": rec.items.labels(queries[rows]), **table})


def of_explanation(rec: RecommenderState, asked: Query, found: Explanation) -> pd.DataFrame:
    order = found.reasons(0)
    history, contributions = found.history[order], found.contributions[order, 0]
    frame = frame_of(
        {
            "item": rec.items.labels(history),
            "contribution": contributions,
            **_titles(rec, history),
        }
    )
    frame.attrs |= {
        "score": float(found.scores[0]),
        "exact": found.exact,
        "fallback": found.fallback,
    }
    return _noting_unknown(frame, asked)


def of_ratings(rec: RecommenderState, users: list[Any], items: list[Any]) -> pd.DataFrame:
    rows, distinct = pd.factorize(np.array([id_text(user) for user in users], object))
    request = rec.ranker.prepared(Query(rec, distinct, None).request)
    columns = rec.items.find(items)
    scorer = rec.embedding()
    assert scorer.rating_scale is not None
    means = np.full(len(items), scorer.rating_scale[1], np.float32)
    if rec.data.events.rating is not None and (columns < 0).any():  # some may have only low ratings
        low = rec.data.disliked_items
        found = low.find(items)
        means[found >= 0] = rec.data.mean_ratings(low)[found[found >= 0]]
    rating = scorer.ratings(request, rows.astype(np.int32), columns, means)
    unknown = (request.users[rows] < 0) | (columns < 0)
    return pd.DataFrame({"user": users, "item": items, "rating": rating, "fallback": unknown})


def of_item_item(rec: RecommenderState, items: Any) -> pd.DataFrame:
    order = rec.items.natural_order()
    rows = order if items is None else rec.known_items(items)
    if not (scorer := rec.ranker.scorer).linear:
        raise SettingError(
            f"{rec.name} is not linear in the history; fit linear-ae, ease, slim or item-knn."
        )
    size = 8.0 * len(rows) * len(order)
    require_memory(size, "The item-item matrix", "ask for the rows of some items")
    scorer = DenseWeights(scorer.weights) if isinstance(scorer, DenseWeights) else scorer  # no bias
    matrix = scorer.scores(Request.of_items(rows, len(order)))[:, order]
    return pd.DataFrame(matrix, rec.items.labels(rows), rec.items.labels(order), copy=False)


def _table(rec: RecommenderState, items: Indices, scores: Floats) -> tuple[Array, dict[str, Any]]:
    """Lists as columns, and the list that each of their rows belongs to."""
    listed = items >= 0
    rows, places = listed.nonzero()
    chosen = items[listed]
    table = {"item": rec.items.labels(chosen), "rank": places + 1, "score": scores[listed]}
    return rows, table | _titles(rec, chosen)


def _titles(rec: RecommenderState, items: Indices) -> dict[str, Any]:
    return {} if rec.titles is None else {TITLE: text_column(rec.titles, items)}


def _reasons(rec: RecommenderState, asked: Query, lists: Lists, most: int) -> list[list[Any]]:
    reasons = []
    for row, items in enumerate(lists.items):
        found = explained(rec.ranker, asked.request.block(row, row + 1), items[items >= 0])
        reasons += [
            rec.items.listed(found.history[found.reasons(at, most)])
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
