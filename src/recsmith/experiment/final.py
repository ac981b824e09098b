"""The one reading of the test set, after every choice has been made."""

import time
from dataclasses import replace

import numpy as np

from recsmith.errors import as_failure
from recsmith.evaluation.evaluator import Evaluator
from recsmith.experiment.evaluate import fit_and_time
from recsmith.models.base import Model
from recsmith.models.ensembles.blend import Blend
from recsmith.recommender import Recommender
from recsmith.recommender.fitting import fit
from recsmith.report.result import ModelResult
from recsmith.runtime.clock import OutOfTimeError, now, seconds_left, time_limit
from recsmith.runtime.options import Run
from recsmith.scoring.mixture import Mixture
from recsmith.scoring.ranker import Ranker

SEEDS = 3
TIMED_USERS = 15


class Final:
    def __init__(self, evaluator: Evaluator, ks: tuple[int, ...], run: Run) -> None:
        self.evaluator, self.ks = evaluator, ks
        self.run = _local(run)  # so that every fit is timed on this machine
        self._members: dict[Model, tuple[Ranker, float] | None] = {}

    def tested(
        self, results: list[ModelResult], deadline: float, growth: float
    ) -> list[ModelResult]:
        """The best result whose test succeeds comes first, and is tested whatever it takes.

        The others are tested quickest first, in time for its last fit to end by `deadline`; that
        fit takes `growth` times as long. What is left goes to more seeds of those that use one.
        """
        blends = [result.model for result in results if isinstance(result.model, Blend)]
        self._members = dict.fromkeys(member for blend in blends for member in blend.members)
        done, failed = list(results), list[ModelResult]()
        while done and not (best := self._test(done[0], self.run.seed)).tests:
            done, failed = done[1:], [*failed, best]
        if not done:
            return failed
        done[0] = best
        with time_limit(deadline - now() - growth * best.tests[0].fit_seconds):
            for at in sorted(range(1, len(done)), key=lambda at: _refit_seconds(done[at])):
                done[at] = self._test(done[at], self.run.seed)
            for seed in range(self.run.seed + 1, self.run.seed + SEEDS):
                self._members = dict.fromkeys(self._members)
                done = [
                    self._test(result, seed) if self._affords_seed(result) else result
                    for result in done
                ]
        return [*done, *failed]

    def with_seeds(self, result: ModelResult, seeds: int) -> ModelResult:
        for seed in range(self.run.seed, self.run.seed + seeds):
            result = self._test(result, seed)
        return result

    def _affords_seed(self, result: ModelResult) -> bool:
        if not (result.model and result.model.stochastic and result.tests):
            return False
        return (
            2 * (result.tests[0].fit_seconds + result.tests[0].rank_seconds)
            < seconds_left()
            < np.inf
        )

    def _test(self, result: ModelResult, seed: int) -> ModelResult:
        if result.model is None:
            return result
        try:
            ranker, fit_seconds = self._fitted(result.model, seed)
            test, lists = self.evaluator.evaluate(ranker, result.model.weightings, self.ks)
            test = replace(test, fit_seconds=fit_seconds)
        except OutOfTimeError:
            return (
                result
                if result.tests
                else replace(result, status="cut short", reason="No time was left to test it.")
            )
        except Exception as error:
            reason = str(as_failure(error))
            return result if result.tests else replace(result, status="failed", reason=reason)
        if result.tests:
            return replace(result, tests=(*result.tests, test))
        return replace(
            result, tests=(test,), lists=lists, latency=self._latency(ranker, result.model)
        )

    def _fitted(self, model: Model, seed: int) -> tuple[Ranker, float]:
        """A blend shares the fits of its members, which have rows of their own."""
        if isinstance(model, Blend):
            rankers, seconds = zip(
                *(self._fitted(member, seed) for member in model.members), strict=True
            )
            return model.ranker(Mixture(rankers, model.weights), self.evaluator.split.train), sum(
                seconds
            )
        fitted = self._members.get(model) or fit_and_time(
            model, self.evaluator, replace(self.run, seed=seed)
        )
        if model in self._members:
            self._members[model] = fitted
        return fitted

    def _latency(self, ranker: Ranker, model: Model) -> float:
        request, times = self.evaluator.request(model.weightings), []
        for row in np.flatnonzero(self.evaluator.warm)[:TIMED_USERS]:
            one, started = request.block(row, row + 1), time.perf_counter()
            ranker.rank(one, self.ks[-1])
            times.append(time.perf_counter() - started)
        return float(np.median(times))


def refitted(model: Model, evaluator: Evaluator, run: Run) -> Recommender:
    """On all the data. Its search is exact, as it was in the test."""
    try:
        return fit(
            model, evaluator.split.data, repeats=evaluator.repeats, index=False, **vars(_local(run))
        )
    except Exception as error:
        raise as_failure(error) from error


def _local(run: Run) -> Run:
    return replace(run, engine="optuna", address=None, trial_cpus=1, trial_gpus=0)


def _refit_seconds(result: ModelResult) -> float:
    """A blend has no trials, and comes last."""
    return result.best_trial.refit_seconds if result.best_trial else np.inf
