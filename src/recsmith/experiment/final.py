"""The one reading of the test set, after every choice has been made."""

import time
from dataclasses import replace

import numpy as np

from recsmith.errors import as_failure
from recsmith.evaluation.judge import Judge
from recsmith.experiment.entry import Entry
from recsmith.experiment.evaluate import fit_and_time
from recsmith.fitting import fit
from recsmith.models.base import Model
from recsmith.models.blend import Blend
from recsmith.recommender import Recommender
from recsmith.runtime.clock import OutOfTimeError, now, seconds_left, time_limit
from recsmith.runtime.options import Run
from recsmith.scoring.mixture import Mixture
from recsmith.scoring.ranker import Ranker

SEEDS = 3
TIMED_USERS = 15


class Final:
    def __init__(self, judge: Judge, ks: tuple[int, ...], run: Run) -> None:
        self.judge, self.ks = judge, ks
        self.run = _local(run)  # so that every fit is timed on this machine
        self._members: dict[Model, tuple[Ranker, float] | None] = {}

    def tested(self, entries: list[Entry], deadline: float, growth: float) -> list[Entry]:
        """The best entry whose test succeeds comes first, and is tested whatever it takes.

        The others are tested quickest first, in time for its last fit to end by `deadline`; that
        fit takes `growth` times as long. What is left goes to more seeds of those that use one.
        """
        blends = [entry.model for entry in entries if isinstance(entry.model, Blend)]
        self._members = dict.fromkeys(member for blend in blends for member in blend.members)
        done, failed = list(entries), list[Entry]()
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
                    self._test(entry, seed) if self._affords_seed(entry) else entry
                    for entry in done
                ]
        return [*done, *failed]

    def with_seeds(self, entry: Entry, seeds: int) -> Entry:
        for seed in range(self.run.seed, self.run.seed + seeds):
            entry = self._test(entry, seed)
        return entry

    def _affords_seed(self, entry: Entry) -> bool:
        if not (entry.model and entry.model.stochastic and entry.tests):
            return False
        return (
            2 * (entry.tests[0].fit_seconds + entry.tests[0].rank_seconds) < seconds_left() < np.inf
        )

    def _test(self, entry: Entry, seed: int) -> Entry:
        if entry.model is None:
            return entry
        try:
            ranker, fit_seconds = self._fitted(entry.model, seed)
            test, lists = self.judge.judge(ranker, entry.model.weightings, self.ks)
            test = replace(test, fit_seconds=fit_seconds)
        except OutOfTimeError:
            return (
                entry
                if entry.tests
                else replace(entry, status="cut short", reason="No time was left to test it.")
            )
        except Exception as error:
            reason = str(as_failure(error))
            return entry if entry.tests else replace(entry, status="failed", reason=reason)
        if entry.tests:
            return replace(entry, tests=(*entry.tests, test))
        return replace(
            entry, tests=(test,), lists=lists, latency=self._latency(ranker, entry.model)
        )

    def _fitted(self, model: Model, seed: int) -> tuple[Ranker, float]:
        """A blend shares the fits of its members, which have rows of their own."""
        if isinstance(model, Blend):
            rankers, seconds = zip(
                *(self._fitted(member, seed) for member in model.members), strict=True
            )
            return model.ranker(Mixture(rankers, model.weights), self.judge.split.train), sum(
                seconds
            )
        fitted = self._members.get(model) or fit_and_time(
            model, self.judge, replace(self.run, seed=seed)
        )
        if model in self._members:
            self._members[model] = fitted
        return fitted

    def _latency(self, ranker: Ranker, model: Model) -> float:
        request, times = self.judge.request(model.weightings), []
        for row in np.flatnonzero(self.judge.warm)[:TIMED_USERS]:
            one, started = request.block(row, row + 1), time.perf_counter()
            ranker.rank(one, self.ks[-1])
            times.append(time.perf_counter() - started)
        return float(np.median(times))


def refitted(model: Model, judge: Judge, run: Run) -> Recommender:
    """On all the data. Its search is exact, as it was in the test."""
    try:
        return fit(model, judge.split.data, repeats=judge.repeats, index=False, **vars(_local(run)))
    except Exception as error:
        raise as_failure(error) from error


def _local(run: Run) -> Run:
    return replace(run, engine="optuna", address=None, trial_cpus=1, trial_gpus=0)


def _refit_seconds(entry: Entry) -> float:
    """A blend has no trials, and comes last."""
    return entry.best_trial.refit_seconds if entry.best_trial else np.inf
