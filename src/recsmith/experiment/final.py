"""The one reading of the test set, after every choice has been made."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from recsmith.arrays import Indices
from recsmith.data.interactions import Interactions
from recsmith.errors import as_failure
from recsmith.evaluation.evaluator import Evaluation, Evaluator
from recsmith.evaluation.folds import Folds
from recsmith.experiment.evaluate import fit_and_time
from recsmith.experiment.last_fit import LastFit, local
from recsmith.experiment.other_lists import OtherLists
from recsmith.models.base import FitContext, Model
from recsmith.models.ensembles.base import Ensemble
from recsmith.report.other_lists import HitRate
from recsmith.report.result import ModelResult
from recsmith.runtime.clock import OutOfTimeError, now
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import Run
from recsmith.scoring.ranker import Ranker
from recsmith.store.tags import is_savable

DEFAULT_SEEDS = 3
TIMED_USERS, TIMING_SECONDS = 15, 0.2
# Another seed is started only if there is this many times the time that it should take.
SEED_MARGIN = 1.5
UNTESTED = "No time was left to test it."


class Final:
    """Refits and tests models in every fold.

    `last_fit` is that of the first model tested that can be saved, and should take
    `last_fit_seconds`. Of that model, `unruled` is the test without the rules, if there are any,
    and `new_items` the test on new items.
    """

    def __init__(
        self,
        folds: Folds,
        ks: tuple[int, ...],
        run: Run,
        executor: Executor,
        others: OtherLists | None = None,
    ) -> None:
        self.folds, self.ks, self.others = folds, ks, others or OtherLists(run)
        self.unruled: ModelResult | None = None
        self.new_items: HitRate | None = None
        # Every fit is timed on this machine.
        self.run, self.executor = local(run), executor.local()
        self.last_fit: LastFit | None = None
        self.last_fit_seconds = 0.0
        # The fits of ensembles' members with the current seed, by fold.
        self._members: dict[Model, dict[Evaluator, tuple[Ranker, float]]] = {}

    def tested(
        self, results: list[ModelResult], deadline: float, seeds: int | None, validation_cases: int
    ) -> list[ModelResult]:
        """Test those that a verdict needs whatever it takes, and the others as time allows.

        The others go quickest first, in time for the last fit to end by `deadline`. What is left
        goes to more seeds of those that use one. A model whose test fails cannot win, so it goes
        to the end.
        """
        self._members = {member: {} for each in results for member in each.members}
        rows = {each.name: each for each in results}
        waiting = [each for each in results if each.model]
        while needed := _next_needed(waiting, [each for each in rows.values() if each.tests]):
            waiting = [each for each in waiting if each is not needed]
            rows[needed.name] = self._test(needed, self.run.seed)
        self.executor = self.executor._replace(deadline=deadline - self.last_fit_seconds)
        while waiting:
            costs = [self._expected_seconds(each, results, validation_cases) for each in waiting]
            result = waiting.pop(int(np.argmin(costs)))
            fits = min(costs) < self.executor.seconds_left()
            rows[result.name] = self._test(result, self.run.seed) if fits else _untested(result)
        done = sorted(rows.values(), key=lambda each: each.status == "failed")
        seeds = seeds or (DEFAULT_SEEDS if deadline < math.inf else 1)
        for extra in range(1, seeds):
            self._members = {member: {} for member in self._members}
            done = [
                self._test(each, self.run.seed + extra) if self._affords(each, extra) else each
                for each in done
            ]
        return done

    def findings(self) -> dict[str, Any]:
        """The keywords of a verdict that are about the other lists."""
        return {
            "rules": self.others.rules,
            "unruled": self.unruled,
            "fits_together": self.others.fits_together,
            "together": self.others.together,
            "new_items": self.new_items,
        }

    def with_seeds(self, result: ModelResult, seeds: int) -> ModelResult:
        for seed in range(self.run.seed, self.run.seed + seeds):
            result = self._test(result, seed)
        return result

    def _expected_seconds(
        self, result: ModelResult, results: list[ModelResult], validation_cases: int
    ) -> float:
        """Of its test, from what it took on validation. Members that are fitted cost no fit."""
        fits = events_growth(self.folds)  # the low estimate, since a deadline ends a slower fit
        trials = {each.model: trial for each in results if (trial := each.best_trial)}
        seconds = 0.0 if result.best_trial else fits * result.seconds
        for model in [result.model] if result.best_trial else result.members:
            if model is not None and (trial := trials.get(model)):
                seconds += 0 if self._members.get(model) else fits * trial.refit_seconds
                seconds += trial.rank_seconds * len(self.folds) / validation_cases
        return seconds

    def _affords(self, result: ModelResult, extra: int) -> bool:
        """Seeds follow one another with no gap, so that their number tells `rerun` which."""
        if not (result.model and result.model.stochastic and len(result.tests) == extra):
            return False
        seconds = self.folds.count * result.tests[0].fit_seconds + result.tests[0].rank_seconds
        return SEED_MARGIN * seconds < self.executor.seconds_left()

    def _test(self, result: ModelResult, seed: int) -> ModelResult:
        if (model := result.model) is None:
            return result
        try:
            parts: list[tuple[Evaluation, Indices]] = []
            unruled: list[tuple[Evaluation, Indices]] = []
            for fold in self.folds.evaluators:
                ranker, fit_seconds = self._fitted(model, fold, seed)
                test, lists = self.others.evaluate(fold, ranker, self.ks, self.executor)
                parts.append((replace(test, fit_seconds=fit_seconds), lists))
                if self.last_fit is None and self.others.rules:
                    unruled.append(fold.evaluate(ranker, self.ks, self.executor))
            test, lists = self.folds.pooled(parts)
            if not result.tests:
                result = self._described(result, ranker)
            if self.last_fit is None and result.savable:
                self.new_items = self.others.of_new_items(fold, ranker, self.executor)
        except OutOfTimeError:
            return result if result.tests else _untested(result)
        except Exception as error:
            reason = str(as_failure(error))
            return result if result.tests else replace(result, status="failed", reason=reason)
        if self.last_fit is None and result.savable:
            split, self.last_fit = fold.split, LastFit(model, fold, ranker, self.run, self.others)
            if unruled:
                self.unruled = replace(result, tests=self.folds.pooled(unruled)[:1])
            self.last_fit_seconds = test.fit_seconds * growth(split.train, split.data)
        return replace(result, tests=(*result.tests, test), lists=(*result.lists, lists))

    def _described(self, result: ModelResult, ranker: Ranker) -> ModelResult:
        """With what its fit in the last fold shows."""
        unlimited = self.executor._replace(deadline=math.inf)
        return replace(
            result,
            latency=self._latency(ranker),
            savable=is_savable(ranker),
            candidate_recall=self.folds.latest.candidate_recall(ranker, self.ks[-1], unlimited),
            features=ranker.scorer.importances,
        )

    def _fitted(self, model: Model, fold: Evaluator, seed: int) -> tuple[Ranker, float]:
        """An ensemble shares the fits of its members, which have rows of their own."""
        run, data = replace(self.run, seed=seed), fold.split.train
        if isinstance(model, Ensemble):
            fits = [self._fitted(member, fold, seed) for member in model.members]
            rankers, seconds = zip(*fits, strict=True)
            started, context = now(), FitContext(data, run, fold.repeats, self.executor)
            ranker = model.ranker(model.combine(rankers, context).scorer, data)
            return ranker, sum(seconds) + now() - started
        kept = self._members.get(model, {})
        if fold not in kept:
            kept[fold] = fit_and_time(model, fold, run, self.executor)
        return kept[fold]

    def _latency(self, ranker: Ranker) -> float:
        request, times = self.folds.latest.request(ranker.weighting), []
        for row in np.flatnonzero(self.folds.latest.warm)[:TIMED_USERS]:
            one, started = request.block(row, row + 1), time.perf_counter()
            ranker.rank(one, self.ks[-1])
            times.append(time.perf_counter() - started)
            if sum(times) > TIMING_SECONDS:
                break
        return float(np.median(times))


def _next_needed(waiting: list[ModelResult], tested: list[ModelResult]) -> ModelResult | None:
    """The best down to one that can be shipped; then the best simple model, popularity and the
    best network, unless one of that kind is tested.
    """
    if not any(each.savable for each in tested):
        return next(iter(waiting), None)
    for kind in ("is_simple", "is_popularity", "is_network"):
        best = next((each for each in waiting if getattr(each, kind)), None)
        if best and not any(getattr(each, kind) for each in tested):
            return best
    return None


def _untested(result: ModelResult) -> ModelResult:
    reason = UNTESTED if result.ceiling is None else f"{result.reason} {UNTESTED}"
    return replace(result, status="cut short", reason=reason)


def events_growth(folds: Folds) -> float:
    """How many times the events that were tuned on the fits of all the folds have together."""
    trained = sum(len(each.split.train) for each in folds.evaluators)
    return trained / len(folds.split.validation.train)


def growth(small: Interactions, large: Interactions) -> float:
    """How much longer a fit may take on `large`: in step with the events, or the items cubed."""
    return max(len(large) / len(small), min(3.0, (len(large.items) / len(small.items)) ** 3))
