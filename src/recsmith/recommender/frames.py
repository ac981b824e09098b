"""Answers as data frames in the user's own IDs."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from recsmith.arrays import Array, Indices
from recsmith.data.catalogue import TITLE
from recsmith.data.frames import frame_of, text_column
from recsmith.data.ids import id_text
from recsmith.data.item_lists import as_list
from recsmith.data.taking import listed, taken
from recsmith.errors import SettingError, some
from recsmith.recommender.answers import Answer
from recsmith.recommender.attributes import Attributes
from recsmith.recommender.explaining import Explanation, explained
from recsmith.recommender.query import Query, Question
from recsmith.recommender.state import RecommenderState
from recsmith.runtime.memory import require_memory
from recsmith.runtime.options import log, require_count
from recsmith.scoring.linear import DenseWeights
from recsmith.scoring.scorer import Request


class Layout(NamedTuple):
    """What a frame of lists has beyond its usual columns, and whether it has a row a list."""

    columns: str | Iterable[str] | None = None
    wide: bool = False
    reasons: int = 0


def of_lists(
    answer: Answer, attributes: Attributes, layout: Layout, owner: str, fallback: bool = False
) -> pd.DataFrame:
    """`owner` heads the column that says whose list it is, or what it is about."""
    asked, lists, _ = answer
    filled = lists.items >= 0
    rows, places = filled.nonzero()
    chosen = lists.items[filled]
    table = {
        owner: asked.labels(rows),
        attributes.role: asked.items.labels(chosen),
        "rank": places + 1,
        "score": lists.scores[filled],
        **_titles(attributes, chosen),
    }
    frame = frame_of(table | {"fallback": lists.fallback[rows]} if fallback else table)
    for name in () if layout.columns is None else as_list(layout.columns):
        cells, name = taken(attributes.column(name), chosen), attributes.named(name)
        if name != TITLE or TITLE not in table:
            is_taken = name in (*table, "fallback", "reasons", "reason_titles")
            frame[f"{attributes.role}_{name}" if is_taken else name] = _series(cells)
    if layout.reasons:
        frame = frame.assign(**_reasons(answer, attributes, layout.reasons))
    if layout.wide:
        every = {owner: asked.labels(np.arange(len(filled)))}
        frame = _wide(frame, rows, every | ({"fallback": lists.fallback} if fallback else {}))
    return _noting_unknown(frame, asked)


def of_explanation(rec: RecommenderState, asked: Query, found: Explanation) -> pd.DataFrame:
    order = found.reasons(0)
    history, contributions = found.history[order], found.contributions[order, 0]
    frame = frame_of(
        {
            "item": rec.items.labels(history),
            "contribution": contributions,
            **_titles(rec.attributes, history),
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


def _titles(attributes: Attributes, items: Indices) -> dict[str, Any]:
    return {} if attributes.titles is None else {TITLE: text_column(attributes.titles, items)}


def _series(cells: pa.Array) -> "pd.Series[Any]":
    if pa.types.is_nested(cells.type):
        return pd.Series(cells.to_pylist(), dtype=object)
    whole = {pa.int64(): pd.Int64Dtype()} if cells.null_count else {}
    series: pd.Series[Any] = cells.to_pandas(types_mapper=whole.get)
    return series


def _reasons(answer: Answer, attributes: Attributes, most: int) -> dict[str, "pd.Series[Any]"]:
    require_count("reasons", most)
    (asked, lists, ranker), reasons = answer, []
    for row, items in enumerate(lists.items):
        found = explained(ranker, asked.request.block(row, row + 1), items[items >= 0])
        reasons += [found.history[found.reasons(at, most)] for at in range(len(found.scores))]
    values = {"reasons": asked.items.values, "reason_titles": attributes.titles}
    return {
        name: pd.Series([listed(each, items) for items in reasons], dtype=object)
        for name, each in values.items()
        if each is not None
    }


def _wide(frame: pd.DataFrame, rows: Array, by_list: dict[str, Any]) -> pd.DataFrame:
    """A row for each list, even an empty one, and each column once for each rank: item_1, ..."""
    wide, ranks = pd.DataFrame(by_list), frame["rank"].to_numpy()
    cells = frame.drop(columns=["rank", *by_list]).set_index(rows)
    # A short list leaves gaps, beside which whole numbers would become floats.
    whole = cells.select_dtypes("integer").columns
    cells[whole] = cells[whole].convert_dtypes()
    places = (cells[ranks == rank].add_suffix(f"_{rank}") for rank in np.unique(ranks))
    return pd.concat([wide, *places], axis=1)


def _noting_unknown(frame: pd.DataFrame, asked: Question) -> pd.DataFrame:
    if asked.unknown:
        frame.attrs["unknown_items"] = asked.unknown
        log.warning("Skipped items that the model does not know: %s.", some(asked.unknown))
    return frame
