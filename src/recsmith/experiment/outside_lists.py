"""Judging lists that another library made, by the rules that hold for a model's scores."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from recsmith.arrays import Array, Doubles, Indices
from recsmith.data.split import Split
from recsmith.data.weighting import Weighting, recent_popularity
from recsmith.errors import DataError, SettingError
from recsmith.evaluation.evaluator import DEFAULT_K, Evaluation, Evaluator, cutoffs
from recsmith.evaluation.folds import Folds
from recsmith.io.lists import read_rankings
from recsmith.models.registry import MODELS
from recsmith.report.result import ModelResult
from recsmith.runtime.executor import SERIAL
from recsmith.runtime.files import describe_source
from recsmith.runtime.options import log
from recsmith.scoring.counts import SameForAll
from recsmith.scoring.ranker import Ranker
from recsmith.scoring.scorer import Request

ALL_ITEMS = Weighting(new_items=True)
FOLD = "{fold}"


def evaluate_lists(
    lists: Any, split: Split, k: int | Iterable[int] = DEFAULT_K, *, repeats: bool = False
) -> Evaluation:
    """Measure lists that another library made from `split.train`.

    Items that no model could list are skipped, and the rest move up: those unknown, listed twice,
    rated low, had already (unless `repeats`), or outside the split's candidates.

    Args:
        lists: A file or frame of user and item. Their order is by a column of ranks, else by
            falling scores, else that of the rows. A user with no list scores 0, but
            a newcomer in a split by time gets the fallback.
        split: The `Split`.
        k: The lengths of list to measure.
        repeats: Whether items that a user already has may be recommended and count as hits.

    Returns:
        The `Evaluation`.

    Raises:
        DataError: The lists cannot be read, or are not of the split's users and items.

    Example:
        >>> rs.evaluate_lists("lists.csv", split)
    """
    ks, evaluator = cutoffs(k), Evaluator(split, repeats)
    return evaluator.evaluate_lists(read_lists(lists, evaluator, ks[-1]), ks)


def external_results(
    lists: Mapping[str, Any], test: Folds, ks: tuple[int, ...], taken: Iterable[str] = ()
) -> list[ModelResult]:
    """A comparison's row for each of some named lists. `taken` has the names of its models."""
    results = []
    for name, source in lists.items():
        if name in {*MODELS, *taken}:
            raise SettingError(f"The lists {name!r} have the name of a model; give them another.")
        sources = _by_fold(str(name), source, test.count)
        items = [read_lists(*pair, ks[-1]) for pair in zip(sources, test.evaluators, strict=True)]
        paths = [path for each in sources if (path := describe_source(each))]
        found = None if len(paths) < test.count else paths[0] if test.count == 1 else paths
        reason = "Made elsewhere, so not validated and not a candidate to ship."
        row = ModelResult(str(name), "external", reason, source=found)
        results.append(_with_lists(row, items, test, ks))
    return results


def recent_popularity_result(test: Folds, ks: tuple[int, ...]) -> ModelResult:
    """The test of the fallback, which any model has to beat."""
    lists = [fallback_lists(fold, ks[-1]) for fold in test.evaluators]
    return _with_lists(ModelResult("recent popularity", "external"), lists, test, ks)


def _with_lists(
    row: ModelResult, lists: Sequence[Indices], test: Folds, ks: tuple[int, ...]
) -> ModelResult:
    pairs = zip(test.evaluators, lists, strict=True)
    whole, stacked = test.pooled([(fold.evaluate_lists(each, ks), each) for fold, each in pairs])
    return replace(row, tests=(whole,), lists=(stacked,))


def _by_fold(name: str, source: Any, count: int) -> list[Any]:
    """Lists made from one fold's training part have seen the test events of the others."""
    if isinstance(source, str | os.PathLike) and FOLD in str(source):
        return [str(source).replace(FOLD, str(fold + 1)) for fold in range(count)]
    if count == 1:
        return [source]
    if not (isinstance(source, list | tuple) and len(source) == count):
        raise SettingError(
            f"Each of the {count} folds needs lists of its own, made from its training part in "
            f"rs.split.folds; give {name!r} as a path with {FOLD} in it, or leave out --folds."
        )
    return list(source)


def read_lists(lists: Any, evaluator: Evaluator, k: int) -> Indices:
    """A row of up to k items for each of the evaluator's users."""
    if evaluator.split.by_prefix:
        raise DataError(
            "This split asks for a list after every event, which one list for each user cannot "
            "answer; pass the model itself, or choose another split such as leave-last."
        )
    found, request = read_rankings(lists), evaluator.request(ALL_ITEMS)
    row = evaluator.users.locate(found.users)[found.user]
    column = evaluator.items.locate(found.items)[found.item]
    if not (row >= 0).any():
        raise DataError(
            "The lists are for none of the test users; check that the IDs are the same."
        )
    if not (column >= 0).any():
        raise DataError("The lists hold none of the known items; check that the IDs are the same.")
    given = np.bincount(row[row >= 0], minlength=len(evaluator))
    usable = (row >= 0) & (column >= 0)
    usable[usable] = request.is_open(row[usable], column[usable])
    row, column = _best_first(row[usable], column[usable], [key[usable] for key in found.keys])
    place = np.arange(len(row)) - np.searchsorted(row, row)
    k = min(k, len(evaluator.items))
    matrix = np.full((len(evaluator), k), -1, np.int32)
    matrix[row[place < k], place[place < k]] = column[place < k]
    _check_lengths(request, given, np.bincount(row, minlength=len(given)), k)
    # A library that saw only the training part cannot know those who came after it.
    is_trained = evaluator.split.train.pairs_in(evaluator.users, evaluator.items).lengths > 0
    is_known = evaluator.warm if evaluator.split.unrevealed is None else is_trained
    if len(rows := np.flatnonzero(~is_known & (given == 0)).astype(np.int32)):
        fallback = fallback_lists(evaluator, k, rows)
        matrix[rows, : fallback.shape[1]] = fallback
    return matrix


def _best_first(row: Indices, column: Indices, keys: list[Doubles]) -> tuple[Indices, Indices]:
    """Each pair once. Ties fall by the item's position, as they do among a model's scores."""
    order = np.lexsort(np.array([column, *reversed(keys), row], np.float64))
    pairs = row[order].astype(np.int64) << 32 | column[order]
    order = order[np.sort(np.unique(pairs, return_index=True)[1])]
    return row[order], column[order]


def _check_lengths(request: Request, given: Array, left: Array, k: int) -> None:
    """A top k of the whole catalogue says next to nothing about the order of a few candidates."""
    short = (left < given) & (left < np.minimum(request.open_counts(), k))
    is_narrowed = request.candidates is not None or len(request.allowed) > 0
    if is_narrowed and short.sum() > np.count_nonzero(given) / 2:
        raise DataError(
            "This split ranks only some of the items, and most lists hold too few of those; "
            "give lists of just those items, or longer ones."
        )
    if short.any():
        log.warning(
            "%s lists are shorter than %s without the items that no model could list, such as "
            "those had already; longer lists would be judged more fairly.",
            f"{short.sum():,}", k,
        )  # fmt: skip


def fallback_lists(evaluator: Evaluator, k: int, rows: Indices | None = None) -> Indices:
    """What every model gives for the cases that it cannot score."""
    popularity = recent_popularity(ALL_ITEMS.scope(evaluator.split.train))
    return evaluator.lists(Ranker(SameForAll(popularity), ALL_ITEMS, popularity), k, SERIAL, rows)
