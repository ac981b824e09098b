"""Tune each model on validation data, name the winner, and then read the test set once."""

import math
from collections.abc import Iterable
from typing import Any, Unpack

from recsmith.data.interactions import Interactions
from recsmith.data.split import Split
from recsmith.errors import SettingError
from recsmith.evaluation.judge import DEFAULT_K, Judge, cutoffs
from recsmith.experiment.blending import blended, blending_seconds, too_large_to_blend
from recsmith.experiment.entrants import entrants
from recsmith.experiment.entry import Entry
from recsmith.experiment.evaluate import as_split
from recsmith.experiment.final import Final
from recsmith.experiment.schedule import Schedule
from recsmith.experiment.search import MOST_VALIDATION_USERS, Search
from recsmith.experiment.space import Space
from recsmith.experiment.verdict import Verdict
from recsmith.experiment.watch import watching
from recsmith.fitting import fit
from recsmith.models.base import Shared
from recsmith.models.popular import Popular
from recsmith.models.registry import ModelLike
from recsmith.runtime.clock import now, parse_duration, seconds_left, time_limit
from recsmith.runtime.options import Run, RunOptions, log, require_count
from recsmith.runtime.threads import limit_threads

DEFAULT_BUDGET = "5m"
# The test of the last models may use this much of the budget on top.
GRACE = 0.05


def compare(
    split: Split | Any,
    models: Iterable[ModelLike] | str | None = None,
    *,
    budget: str | float | None = None,
    trials: int | None = None,
    k: int | Iterable[int] = DEFAULT_K,
    repeats: bool = False,
    **run: Unpack[RunOptions],
) -> Verdict:
    """Tune and test `models`, or all that suit the data, and refit the winner on all of it.

    The whole run keeps to `budget` (5 minutes), or gives each model `trials`. Settings and the
    winner are chosen by validation NDCG at the largest k. A model given with changed settings
    keeps those fixed.
    """
    started, ks, options = now(), cutoffs(k), Run.of(run)
    if trials is not None:
        require_count("trials", trials)
    seconds = math.inf if trials else parse_duration(DEFAULT_BUDGET)
    if budget is not None:
        seconds = parse_duration(budget)
    with limit_threads(options.threads):
        split = as_split(split, options)
        test = Judge(split, repeats)
        entries = _tuned(models, test, ks[-1], options, trials, started + seconds)
        entries.sort(key=lambda entry: -(entry.validation if entry.validation is not None else -1))
        winner = entries[0]
        if winner.model is None:
            reasons = " ".join(f"{entry.name}: {entry.reason}" for entry in entries)
            raise SettingError(
                f"No model finished; raise the budget or choose other models. {reasons}"
            )
        log.info("Chosen on validation: %s. Refitting and testing.", winner.name)
        recommender = fit(winner.model, split.data, repeats=repeats, **run)
        entries = Final(test, ks, options).tested(entries, started + (1 + GRACE) * seconds)
    return Verdict(entries, recommender, split, ks, repeats, options.seed, now() - started)


def _tuned(
    models: Iterable[ModelLike] | str | None,
    test: Judge,
    k: int,
    run: Run,
    trials: int | None,
    deadline: float,
) -> list[Entry]:
    """A row for each model, from validation alone. Only the size of `test` is used."""
    split, repeats = test.split, test.repeats
    chosen, blend, left_out = entrants(models, split.train, repeats)
    if blend and (row := too_large_to_blend(test)):
        blend, left_out = False, left_out + row
    judge, shared = Judge(split.validation, repeats, MOST_VALIDATION_USERS), Shared()
    searches = [
        Search(Space.of(m, judge.split.train, repeats), judge, k, run, shared) for m in chosen
    ]
    if searches and isinstance(chosen[0], Popular):
        searches[0].step()  # so that there is a result, however short the budget
    growth, final_growth = (
        _growth(judge.split.train, larger) for larger in (split.train, split.data)
    )
    with time_limit(deadline - now()), watching(searches, run.progress) as show:
        schedule = Schedule(searches, growth, final_growth, show)
        seconds = min(blending_seconds(judge, test), seconds_left() / 4) if blend else 0
        with time_limit(seconds_left() - seconds):
            schedule.run_trials(trials) if trials else schedule.run_budget()
        blends = [blended(searches, judge, k)] if blend else []
    return [*map(Entry.of, searches), *blends, *left_out]


def _growth(small: Interactions, large: Interactions) -> float:
    """At worst, time follows the events or the cube of the items."""
    return max(len(large) / len(small), min(3.0, (len(large.items) / len(small.items)) ** 3))
