"""Tune each model on validation data, name the winner, and then read the test set once."""

import gc
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

from recsmith.data.interactions import Interactions
from recsmith.data.split import Split
from recsmith.errors import SettingError, TrainingError
from recsmith.evaluation.evaluator import DEFAULT_K, Evaluator, cutoffs
from recsmith.experiment.blending import blended, blending_seconds, too_large_to_blend
from recsmith.experiment.contenders import contenders, external_results, spaces
from recsmith.experiment.evaluate import as_split
from recsmith.experiment.final import Final
from recsmith.experiment.tracking import Tracking
from recsmith.experiment.verdict import Verdict
from recsmith.models.baselines import Popular
from recsmith.models.registry import ModelLike
from recsmith.report.result import ModelResult
from recsmith.runtime.clock import no_time_limit, now, parse_duration, seconds_left, time_limit
from recsmith.runtime.cluster import on_this_machine, running
from recsmith.runtime.options import Run, RunOptions, log, require_count
from recsmith.runtime.threads import limit_threads, reserve_blas_buffers
from recsmith.tuning.engine import Engine
from recsmith.tuning.journal import Journal
from recsmith.tuning.schedule import Schedule
from recsmith.tuning.search import MAX_VALIDATION_USERS, Search
from recsmith.tuning.space import Ranges
from recsmith.tuning.trial import TrialRunner
from recsmith.tuning.watch import watching

DEFAULT_BUDGET = "5m"
# The test of the last models may use this much of the budget on top.
GRACE = 0.05
# A resumed run has this much of its budget at the least, to test and refit in.
MIN_RESUMED_SHARE = 0.5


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
        test = Evaluator(split, repeats)
        chosen, blend, left_out = contenders(models, test)
        if blend and (row := too_large_to_blend(test)):
            blend, left_out = False, left_out + row
        external = external_results(lists or {}, test, ks)
        validation = Evaluator(split.validation, repeats, MAX_VALIDATION_USERS)
        runner = TrialRunner(validation, ks[-1], options, split.data.shape)
        searches = [
            Search(s, options.seed)
            for s in spaces(chosen, runner.evaluator, ranges or {}, grid or {})
        ]
        journal = Journal(runner, options.checkpoints)
        started -= min(journal.recall(searches), (1 - MIN_RESUMED_SHARE) * seconds)
        with (
            time_limit(started + seconds - now()),
            watching(searches, ks[-1], options.progress) as show,
        ):
            results = _tuned(
                searches, Engine(runner, journal, [show, tracking.trial]), test, trials, blend
            )
        del runner, validation, searches, show  # and with them the matrices that the trials shared
        gc.collect()
        results = _best_first([*results, *left_out])
        log.info("Chosen on validation: %s. Refitting and testing.", results[0].name)
    with limit_threads(options.threads):
        deadline, growth = started + (1 + GRACE) * seconds, _growth(split.train, split.data)
        results = Final(test, ks, options).tested(results, deadline, growth)
    if not results[0].tests:
        raise TrainingError(f"No model could be tested. {_reasons(results)}")
    verdict = Verdict(
        [*results, *external], test, ks, options.seed, now() - started, options, journal
    )
    tracking.verdict(verdict)
    return verdict.with_refit() if refit else verdict


def _tuned(
    searches: Sequence[Search], engine: Engine, test: Evaluator, trials: int | None, blend: bool
) -> list[ModelResult]:
    """A row for each model, from validation alone. Only the size of `test` is used."""
    evaluator, split = engine.runner.evaluator, test.split
    if searches and isinstance(searches[0].space.start, Popular) and not searches[0].started:
        with no_time_limit():  # so that there is a result, however short the budget
            engine.step(searches[0], math.inf)
    growths = (_growth(evaluator.split.train, larger) for larger in (split.train, split.data))
    schedule = Schedule(searches, engine, *growths)
    seconds = min(blending_seconds(evaluator, test), seconds_left() / 4) if blend else 0
    with time_limit(seconds_left() - seconds):
        if trials:
            schedule.run_trials(trials)
        else:
            schedule.run_budget()
    with on_this_machine():
        return [
            *map(ModelResult.of, searches),
            *([blended(searches, engine.runner)] if blend else []),
        ]


def _best_first(results: list[ModelResult]) -> list[ModelResult]:
    results.sort(key=lambda result: -(result.validation if result.validation is not None else -1))
    if results[0].model is None:
        raise SettingError(
            f"No model finished; raise the budget or choose other models. {_reasons(results)}"
        )
    return results


def _reasons(results: list[ModelResult]) -> str:
    return " ".join(f"{result.name}: {result.reason}" for result in results)


def _growth(small: Interactions, large: Interactions) -> float:
    """At worst, time follows the events or the cube of the items."""
    return max(len(large) / len(small), min(3.0, (len(large.items) / len(small.items)) ** 3))
