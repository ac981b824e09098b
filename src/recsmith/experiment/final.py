"""The one reading of the test set, after every choice has been made."""

import time
from dataclasses import replace

import numpy as np

from recsmith.errors import as_failure
from recsmith.evaluation.evaluator import Evaluator
from recsmith.experiment.evaluate import fit_and_time
from recsmith.models.base import FitContext, Model
from recsmith.models.ensembles.base import Ensemble
from recsmith.recommender import Recommender
from recsmith.recommender.fitting import fit
from recsmith.report.result import ModelResult
from recsmith.runtime.clock import OutOfTimeError, now
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import Run
from recsmith.scoring.ranker import Ranker
from recsmith.store.tags import is_savable

SEEDS = 3
TIMED_USERS, TIMING_SECONDS = 15, 0.2


class Final:
    def __init__(
        self, evaluator: Evaluator, ks: tuple[int, ...], run: Run, executor: Executor
    ) -> None:
        self.evaluator, self.ks = evaluator, ks
        # Every fit is timed on this machine.
        self.run, self.executor = _local(run), executor.local()
        self._members: dict[Model, tuple[Ranker, float] | None] = {}

    def tested(
        self, results: list[ModelResult], deadline: float, growth: float
    ) -> list[ModelResult]:
        """The best are tested whatever it takes, down to the first that can be shipped.

        The others are tested quickest first, in time for that one's last fit to end by `deadline`;
        that fit takes `growth` times as long. What is left goes to more seeds of those that use
        one. A model whose test fails cannot win, so it goes to the end.
        """
        ensembles = [each.model for each in results if isinstance(each.model, Ensemble)]
        self._members = dict.fromkeys(member for each in ensembles for member in each.members)
        done, waiting, failed = list[ModelResult](), list(results), list[ModelResult]()
        while waiting and not (done and done[-1].savable):
            result = self._test(waiting.pop(0), self.run.seed)
            (done if result.tests else failed).append(result)
        if not done:
            return failed
        self.executor = self.executor._replace(
            deadline=deadline - growth * done[-1].tests[0].fit_seconds
        )
        for at in sorted(range(len(waiting)), key=lambda at: _refit_seconds(waiting[at])):
            waiting[at] = self._test(waiting[at], self.run.seed)
        done += waiting
        for seed in range(self.run.seed + 1, self.run.seed + SEEDS):
            self._members = dict.fromkeys(self._members)
            done = [self._test(each, seed) if self._affords_seed(each) else each for each in done]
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
            < self.executor.seconds_left()
            < np.inf
        )

    def _test(self, result: ModelResult, seed: int) -> ModelResult:
        if result.model is None:
            return result
        try:
            ranker, fit_seconds = self._fitted(result.model, seed)
            test, lists = self.evaluator.evaluate(ranker, self.ks, self.executor)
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
            result,
            tests=(test,),
            lists=lists,
            latency=self._latency(ranker),
            savable=is_savable(ranker),
            candidate_recall=self.evaluator.candidate_recall(ranker, self.ks[-1], self.executor),
            features=ranker.scorer.importances,
        )

    def _fitted(self, model: Model, seed: int) -> tuple[Ranker, float]:
        """An ensemble shares the fits of its members, which have rows of their own."""
        run, data = replace(self.run, seed=seed), self.evaluator.split.train
        if isinstance(model, Ensemble):
            rankers, seconds = zip(*(self._fitted(m, seed) for m in model.members), strict=True)
            started, context = now(), FitContext(data, run, self.evaluator.repeats, self.executor)
            ranker = model.ranker(model.combine(rankers, context).scorer, data)
            return ranker, sum(seconds) + now() - started
        fitted = self._members.get(model) or fit_and_time(model, self.evaluator, run, self.executor)
        if model in self._members:
            self._members[model] = fitted
        return fitted

    def _latency(self, ranker: Ranker) -> float:
        request, times = self.evaluator.request(ranker.weighting), []
        for row in np.flatnonzero(self.evaluator.warm)[:TIMED_USERS]:
            one, started = request.block(row, row + 1), time.perf_counter()
            ranker.rank(one, self.ks[-1])
            times.append(time.perf_counter() - started)
            if sum(times) > TIMING_SECONDS:
                break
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
    """An ensemble has no trials, and comes last."""
    return result.best_trial.refit_seconds if result.best_trial else np.inf
