"""Tune each model on validation data, name the winner, and then read the test set once."""

import math
import time
from collections.abc import Iterable, Sequence
from typing import Any, Unpack

from recsmith.data.interactions import Interactions
from recsmith.data.split import Split
from recsmith.errors import SettingError
from recsmith.evaluation.judge import DEFAULT_K, Judge, cutoffs
from recsmith.evaluation.mixing import mixture_weights
from recsmith.experiment.entrants import entrants
from recsmith.experiment.entry import Entry
from recsmith.experiment.evaluate import as_split
from recsmith.experiment.final import Final
from recsmith.experiment.schedule import BLENDED, Schedule
from recsmith.experiment.search import MOST_VALIDATION_USERS, Search
from recsmith.experiment.space import Space
from recsmith.experiment.verdict import Verdict
from recsmith.experiment.watch import watching
from recsmith.fitting import fit
from recsmith.models.base import Shared
from recsmith.models.blend import Blend
from recsmith.models.popular import Popular
from recsmith.models.registry import ModelLike
from recsmith.runtime.clock import OutOfTimeError, parse_duration, time_limit
from recsmith.runtime.options import Run, RunOptions, log, require_count
from recsmith.runtime.threads import limit_threads
from recsmith.scoring.mixture import Mixture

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
    started, ks, options = time.monotonic(), cutoffs(k), Run.of(run)
    if trials is not None:
        require_count("trials", trials)
    seconds = (
        math.inf
        if budget is None and trials
        else parse_duration(DEFAULT_BUDGET if budget is None else budget)
    )
    with limit_threads(options.threads):
        split = as_split(split, options)
        chosen, blend, entries = entrants(models, split.train, repeats)
        judge, shared = Judge(split.validation, repeats, MOST_VALIDATION_USERS), Shared()
        final = Final(Judge(split, repeats), ks, options)
        searches = [
            Search(Space.of(m, judge.split.train, repeats), judge, ks[-1], options, shared)
            for m in chosen
        ]
        growth, final_growth = (
            _growth(judge.split.train, larger) for larger in (split.train, split.data)
        )
        if searches and isinstance(chosen[0], Popular):
            searches[0].step()  # so that there is a result, however short the budget
        with (
            time_limit(seconds - (time.monotonic() - started)),
            watching(searches, options.progress) as show,
        ):
            schedule = Schedule(searches, growth, final_growth, show)
            schedule.run_trials(trials) if trials else schedule.run_budget()
            entries = [
                *map(Entry.of, searches),
                *(_blend(searches, judge, ks[-1]) if blend else []),
                *entries,
            ]
        del searches, schedule, shared, show  # with their fitted models
        entries.sort(key=lambda entry: -(entry.validation if entry.validation is not None else -1))
        winner = entries[0]
        if winner.model is None:
            reasons = " ".join(f"{entry.name}: {entry.reason}" for entry in entries)
            raise SettingError(
                f"No model finished; raise the budget or choose other models. {reasons}"
            )
        log.info("Chosen on validation: %s. Refitting and testing.", winner.name)
        recommender = fit(winner.model, split.data, repeats=repeats, **run)
        entries = final.tested(entries, (1 + GRACE) * seconds - (time.monotonic() - started))
    return Verdict(
        entries, recommender, split, ks, repeats, options.seed, time.monotonic() - started
    )


def _growth(small: Interactions, large: Interactions) -> float:
    """At worst, time follows the events or the cube of the items."""
    return max(len(large) / len(small), min(3.0, (len(large.items) / len(small.items)) ** 3))


def _blend(searches: Sequence[Search], judge: Judge, k: int) -> list[Entry]:
    ranked = sorted(searches, key=lambda search: -search.quality)
    tuned = [(s.best.model, s.best_ranker) for s in ranked if s.best and s.best_ranker][:BLENDED]
    if len(tuned) < 2:
        return []
    started = time.monotonic()
    try:
        weights = mixture_weights(
            [ranker for _, ranker in tuned], [m.weighting for m, _ in tuned], judge, k
        )
        used = sorted(
            ((w, *pair) for w, pair in zip(weights.tolist(), tuned, strict=True) if w),
            key=lambda x: -x[0],
        )
        if len(used) < 2:
            return [
                Entry(Blend.name, "left out", f"No mix did better than {used[0][1].name} alone.")
            ]
        shares, members, rankers = zip(*used, strict=True)
        model = Blend(members=members, weights=shares)
        ranker = model.ranker(Mixture(rankers, shares), judge.split.train)
        quality = judge.quality(ranker, model.weightings, k)
    except OutOfTimeError:
        return [Entry(Blend.name, "cut short", "Out of time.")]
    return [Entry(Blend.name, model=model, validation=quality, seconds=time.monotonic() - started)]
