"""Judging a fitted recommender as it is, on events that it has not seen."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recsmith import split as splits
from recsmith.arrays import Array, Indices
from recsmith.data.history import History
from recsmith.data.ids import Ids
from recsmith.data.interactions import Interactions
from recsmith.data.split import Split
from recsmith.data.timeline import DAY
from recsmith.errors import DataError
from recsmith.evaluation.evaluator import Evaluation, Evaluator
from recsmith.experiment.outside_lists import ALL_ITEMS, fallback_lists
from recsmith.io.appending import options_like
from recsmith.io.read import read_with
from recsmith.kernels.csr import CSR
from recsmith.recommender import Recommender
from recsmith.recommender.answers import source_of
from recsmith.recommender.listing import Listing
from recsmith.recommender.query import Question
from recsmith.recommender.state import RecommenderState
from recsmith.runtime import options
from recsmith.runtime.clock import now
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import Run
from recsmith.scoring.rules import NO_RULES
from recsmith.scoring.scorer import Request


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
    evaluator, started = Evaluator(split, repeats), now()
    lists = shown_lists(recommender, evaluator, ks[-1], Executor.with_threads(run.threads))
    return replace(evaluator.evaluate_lists(lists, ks), rank_seconds=now() - started)


def shown_lists(rec: RecommenderState, evaluator: Evaluator, k: int, executor: Executor) -> Indices:
    """A recommender's list for each case, under its rules, by position in `evaluator.items`."""
    items = rec.all_items if rec.rules.new_items else rec.items
    asked = _question(rec, evaluator, items, executor)
    if not asked.request.allowed.any():  # it can place none of the items in question
        return fallback_lists(evaluator, k)
    source = source_of(rec, rec.ranker)._replace(repeats=evaluator.repeats)
    found = Listing(rec, NO_RULES, rec.attributes).lists(asked, source, k).items
    return np.append(evaluator.items.locate(items), np.int32(-1))[found]


def _question(
    rec: RecommenderState, evaluator: Evaluator, items: Ids, executor: Executor
) -> Question:
    """The evaluator's cases, by the positions of a model that has a log of its own."""
    given, own = evaluator.request(ALL_ITEMS), items.locate(evaluator.items)
    shape, cases = (len(evaluator), len(items)), evaluator.case_users

    def moved(pairs: CSR) -> CSR:
        pairs = pairs.select(own[pairs.indices] >= 0)
        return CSR.from_pairs(pairs.row_numbers(), own[pairs.indices], shape)

    users = rec.users.locate(evaluator.users)[cases]
    stored = rec.full_history.take(users).resized(len(items))
    history = _with_untold(stored, evaluator.cases.histories(items))
    ranked = own[given.allowed] if len(given.allowed) else own
    allowed = np.bincount(ranked[ranked >= 0], minlength=shape[1]) > 0
    blocked = moved(given.blocked).union(history.disliked())
    candidates = given.candidates and moved(given.candidates)
    request = Request(history, users, blocked, allowed, candidates, executor)
    asked = Question(request, items, lambda rows: evaluator.users.labels(cases[rows]))
    if pruned := rec.pruned_history(evaluator.users.to_list()):
        asked.add_past(pruned.take(cases))
    return asked


def _with_untold(stored: History, told: History) -> History:
    """The split may tell more of a user than the model has: `revealed` events, or a prefix."""
    rows, counts = told.entries.row_numbers(), stored.matrix(add=True)
    n_stored = np.append(counts.values, 0)[counts.find(rows, told.items)]
    pair = rows.astype(np.int64) << 32 | told.items
    untold = told.entries.select(np.arange(len(pair)) - np.searchsorted(pair, pair) >= n_stored)
    dislikes = stored.dislikes or told.dislikes
    if stored.dislikes and told.dislikes:
        dislikes = _with_untold(stored.dislikes, told.dislikes)
    given = replace(told.log, user=np.full(len(told.log), -1, np.int32))
    later = History(untold, given, told.may_repeat)
    return stored.followed_by(later)._replace(dislikes=dislikes)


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
