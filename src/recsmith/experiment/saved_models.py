"""Judging a fitted recommender as it is, on events that it has not seen."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recsmith import split as splits
from recsmith.arrays import Array
from recsmith.data.interactions import Interactions
from recsmith.data.split import Split
from recsmith.data.timeline import DAY
from recsmith.data.weighting import Weighting
from recsmith.errors import DataError
from recsmith.evaluation.evaluator import Evaluation, Evaluator
from recsmith.experiment.outside_lists import ALL_ITEMS, read_lists
from recsmith.io.appending import options_like
from recsmith.io.read import read_with
from recsmith.kernels.csr import CSR
from recsmith.recommender import Recommender
from recsmith.runtime import options
from recsmith.runtime.clock import now
from recsmith.runtime.options import Run


def evaluate_fitted(
    recommender: Recommender, test: Split | Any, ks: tuple[int, ...], repeats: bool | None, run: Run
) -> Evaluation:
    """Events that are not a `Split` are all for testing, and the model's own log is the history."""
    log, repeats = recommender.data, recommender.repeats if repeats is None else repeats
    if not isinstance(test, Split | Interactions):
        test = read_later(test, log, {}, run.threads)
    split = test if isinstance(test, Split) else splits.given(log, test)
    if n_seen := _count_seen(log, split, repeats):
        raise DataError(
            f"This {recommender.name} was fitted on {n_seen:,} of the {len(split.test):,} test "
            "events, so its figures would mean nothing; test it on later events, or evaluate "
            "its settings (rec.model) with a new fit."
        )
    evaluator = Evaluator(split, repeats)
    request, users = evaluator.request(ALL_ITEMS), evaluator.users.to_list()

    def by_user(rows: CSR) -> dict[Any, list[Any]]:
        lists = np.split(np.array(evaluator.items.listed(rows.indices), object), rows.indptr[1:-1])
        return dict(zip(users, map(list, lists), strict=True))

    # The split may tell more of a user than the model has, as under by_user.
    told = Weighting(ordered=True).weigh(request.history)
    told = told.without(log.pairs_in(evaluator.users, evaluator.items))
    told = told._replace(indices=told.indices[np.lexsort((told.values, told.row_numbers()))])
    filters: dict[str, Any] = {
        "exclude": by_user(request.blocked),
        "allow": None if split.only is None else split.only.to_list(),
        "candidates": request.candidates and by_user(request.candidates),
    }
    started = now()
    lists = recommender.recommend(
        users, by_user(told), ks[-1], repeats=repeats, threads=run.threads, **filters
    )
    seconds, items = now() - started, read_lists(lists[["user", "item", "rank"]], evaluator, ks[-1])
    return replace(evaluator.evaluate_lists(items, ks), rank_seconds=seconds)


def read_later(
    source: Any, log: Interactions, given: dict[str, Any], threads: int | None = None
) -> Interactions:
    """Test events, read as a model's own log was, but for the options `given`."""
    return read_with(source, options_like(log, {"kinds": None} | given), log.report, threads)


def _count_seen(log: Interactions, split: Split, repeats: bool) -> int:
    """The test events that are in the log, beyond those that training has as well."""
    timed = all(part.timeline is not None for part in (log, split.train, split.test))
    ours, train, test = (_frame(part, timed) for part in (log, split.train, split.test))
    wanted = test.value_counts(sort=False)
    seen = ours.value_counts(sort=False).reindex(wanted.index, fill_value=0)
    if split.train is not log:
        seen -= train.value_counts(sort=False).reindex(wanted.index, fill_value=0)
    n_seen = int(np.minimum(seen, wanted).clip(0).sum())
    if timed and log.timeline is not None:  # another export may round its times, or shift them
        early = test[test["time"] <= log.timeline.now()]
        near = _is_near(early, ours) & (split.train is log or ~_is_near(early, train))
        return n_seen or (int(near.sum()) if near.sum() > len(early) / 2 else 0)
    # Without times, known pairs are repeats, unless they are nearly all of the log or the test.
    if split.train is log and n_seen < 0.9 * min(len(log), len(test)):
        if repeats and n_seen:
            options.log.warning(
                "The model has the pairs of %.0f%% of the test events, and with no times they "
                "count as repeats.", 100 * n_seen / len(test),
            )  # fmt: skip
        return 0
    return n_seen


def _frame(data: Interactions, timed: bool) -> pd.DataFrame:
    events = data.events
    pairs = {"user": data.users.hashes[events.user], "item": data.items.hashes[events.item]}
    return (
        pd.DataFrame(pairs).assign(time=events.time).sort_values("time")
        if timed
        else pd.DataFrame(pairs)
    )


def _is_near(events: pd.DataFrame, log: pd.DataFrame) -> Array:
    """Whether the log has each event's pair within a day of it."""
    found = pd.merge_asof(
        events,
        log.assign(near=1),
        on="time",
        by=["user", "item"],
        tolerance=int(DAY),
        direction="nearest",
    )
    return found["near"].notna().to_numpy()
