"""Tune each model on validation data, name the winner, and then read the test set once."""

import gc
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

from recsmith.data.interactions import Interactions
from recsmith.data.split import Split
from recsmith.errors import SettingError, TrainingError
from recsmith.evaluation.judge import DEFAULT_K, Judge, cutoffs
from recsmith.experiment.blending import blended, blending_seconds, too_large_to_blend
from recsmith.experiment.engine import Engine
from recsmith.experiment.entrants import entrants, external_entries, spaces
from recsmith.experiment.entry import Entry
from recsmith.experiment.evaluate import as_split
from recsmith.experiment.final import Final
from recsmith.experiment.journal import Journal
from recsmith.experiment.schedule import Schedule
from recsmith.experiment.search import MOST_VALIDATION_USERS, Search
from recsmith.experiment.space import Ranges
from recsmith.experiment.tracking import Tracking
from recsmith.experiment.trial import Trier
from recsmith.experiment.verdict import Verdict
from recsmith.experiment.watch import watching
from recsmith.models.popular import Popular
from recsmith.models.registry import ModelLike
from recsmith.runtime.clock import no_time_limit, now, parse_duration, seconds_left, time_limit
from recsmith.runtime.cluster import on_this_machine, running
from recsmith.runtime.options import Run, RunOptions, log, require_count
from recsmith.runtime.threads import limit_threads, reserve_blas_buffers

DEFAULT_BUDGET = "5m"
# The test of the last models may use this much of the budget on top.
GRACE = 0.05
# A resumed run has this much of its budget at the least, to test and refit in.
LEAST_RESUMED_SHARE = 0.5


def compare(
    split: Split | Any,
    models: Iterable[ModelLike] | str | None = None,
    *,
    budget: str | float | None = None,
    trials: int | None = None,
    k: int | Iterable[int] = DEFAULT_K,
    repeats: bool = False,
    ranges: Mapping[str, Ranges] | None = None,
    grid: Mapping[str, Ranges] | None = None,
    lists: Mapping[str, Any] | None = None,
    track: str | Iterable[str] = (),
    refit: bool = True,
    **run: Unpack[RunOptions],
) -> Verdict:
    """Tune and test `models`, or all that suit the data, and refit the winner on all of it.

    The whole run keeps to `budget` (5 minutes), or gives each model `trials`. Settings and the
    winner are chosen by validation NDCG at the largest k. Settings that a model is given with
    stay fixed; `ranges` and `grid` are as in `tune`, by the model's name. `lists` holds, by
    name, lists that another library made from `split.train`; they are tested, and cannot win.
    Without `refit`, the last fit waits until the verdict is saved or its recommender is used.
    """
    ks, options = cutoffs(k), Run.of(run)
    if trials is not None:
        require_count("trials", trials)
    seconds = math.inf if trials else parse_duration(DEFAULT_BUDGET)
    if budget is not None:
        seconds = parse_duration(budget)
    started, tracking = now(), Tracking(track, f"ndcg@{ks[-1]}")
    with running(options):
        reserve_blas_buffers()
        split = as_split(split, options)
        test = Judge(split, repeats)
        chosen, blend, left_out = entrants(models, test)
        if blend and (row := too_large_to_blend(test)):
            blend, left_out = False, left_out + row
        external = external_entries(lists or {}, test, ks)
        validation = Judge(split.validation, repeats, MOST_VALIDATION_USERS)
        trier = Trier(validation, ks[-1], options, split.data.shape)
        searches = [
            Search(s, options.seed) for s in spaces(chosen, trier.judge, ranges or {}, grid or {})
        ]
        journal = Journal(trier, options.checkpoints)
        started -= min(journal.recall(searches), (1 - LEAST_RESUMED_SHARE) * seconds)
        with (
            time_limit(started + seconds - now()),
            watching(searches, ks[-1], options.progress) as show,
        ):
            entries = _tuned(
                searches, Engine(trier, journal, [show, tracking.trial]), test, trials, blend
            )
        del trier, validation, searches, show  # and with them the matrices that the trials shared
        gc.collect()
        entries = _best_first([*entries, *left_out])
        log.info("Chosen on validation: %s. Refitting and testing.", entries[0].name)
    with limit_threads(options.threads):
        deadline, growth = started + (1 + GRACE) * seconds, _growth(split.train, split.data)
        entries = Final(test, ks, options).tested(entries, deadline, growth)
    if not entries[0].tests:
        raise TrainingError(f"No model could be tested. {_reasons(entries)}")
    verdict = Verdict(
        [*entries, *external], test, ks, options.seed, now() - started, options, journal
    )
    tracking.verdict(verdict)
    return verdict.with_refit() if refit else verdict


def _tuned(
    searches: Sequence[Search], engine: Engine, test: Judge, trials: int | None, blend: bool
) -> list[Entry]:
    """A row for each model, from validation alone. Only the size of `test` is used."""
    judge, split = engine.trier.judge, test.split
    if searches and isinstance(searches[0].space.start, Popular) and not searches[0].started:
        with no_time_limit():  # so that there is a result, however short the budget
            engine.step(searches[0], math.inf)
    growths = (_growth(judge.split.train, larger) for larger in (split.train, split.data))
    schedule = Schedule(searches, engine, *growths)
    seconds = min(blending_seconds(judge, test), seconds_left() / 4) if blend else 0
    with time_limit(seconds_left() - seconds):
        if trials:
            schedule.run_trials(trials)
        else:
            schedule.run_budget()
    with on_this_machine():
        return [*map(Entry.of, searches), *([blended(searches, engine.trier)] if blend else [])]


def _best_first(entries: list[Entry]) -> list[Entry]:
    entries.sort(key=lambda entry: -(entry.validation if entry.validation is not None else -1))
    if entries[0].model is None:
        raise SettingError(
            f"No model finished; raise the budget or choose other models. {_reasons(entries)}"
        )
    return entries


def _reasons(entries: list[Entry]) -> str:
    return " ".join(f"{entry.name}: {entry.reason}" for entry in entries)


def _growth(small: Interactions, large: Interactions) -> float:
    """At worst, time follows the events or the cube of the items."""
    return max(len(large) / len(small), min(3.0, (len(large.items) / len(small.items)) ** 3))
