"""Ensembles of the tuned models, and whether they have earned their place above them."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from recsmith.arrays import Doubles
from recsmith.errors import DataError, RecsmithError, as_failure
from recsmith.evaluation.evaluator import Evaluator
from recsmith.evaluation.statistics import is_measurably_better
from recsmith.experiment.evaluate import fit_and_time
from recsmith.models.base import Model
from recsmith.models.ensembles.base import Ensemble, NoGainError, Tuned
from recsmith.report.result import ModelResult
from recsmith.runtime.clock import OutOfTimeError, now
from recsmith.runtime.executor import Executor
from recsmith.tuning.search import Search
from recsmith.tuning.trial import OUT_OF_TIME, TrialRunner

# Fewer validation cases than this cannot show a gain of a few percent, and flatter the single
# model, which is the best of many trials on them. So the slice before them is judged too.
FEW_CASES = 5000
# That is not worth its time for an ensemble that has less than this share of the best quality.
MIN_PROMISE = 0.99


class SecondStages:
    """Works on validation data alone. An ensemble is judged on cases that it did not learn from.

    Testing a model and fitting it for the last time take `refits` times as long as a fit here.
    """

    def __init__(
        self, searches: Sequence[Search], runner: TrialRunner, executor: Executor, refits: float
    ) -> None:
        self.runner, self.executor, self.refits = runner, executor, refits
        self.searches = {search.name: search for search in searches}
        self._qualities: dict[Model, Doubles] = {}
        self._earlier_qualities: dict[Model, Doubles] = {}

    @property
    def singles(self) -> list[Search]:
        """The searches of single models that can be shipped, the best first."""
        found = (s for s in self.searches.values() if s.best and s.space.start.savable)
        singles = (search for search in found if not isinstance(search.space.start, Ensemble))
        return sorted(singles, key=lambda search: -search.quality)

    def assembled(self, ensembles: Mapping[str, Ensemble]) -> list[ModelResult]:
        """A judged row for each. One that learns anew in every fit leaves time for those, and any
        other takes at most half of the time.
        """
        results, n_fits = [], 1 + self.refits + (self._earlier is not None)
        for name, each in ensembles.items():
            seconds = self.executor.seconds_left() / (n_fits if each.learns_anew else 2)
            results.append(self._assembled(name, each, self.executor.within(seconds)))
        results.sort(key=lambda each: each.standing, reverse=True)
        return [self.judged(each) for each in results]

    def judged(self, result: ModelResult) -> ModelResult:
        """An ensemble may win only if it is measurably better than the best single model."""
        if not (isinstance(result.model, Ensemble) and self.singles):
            return result
        best = self.singles[0]
        if result.ceiling is None:
            ours = (
                self._quality(self.searches[result.name])
                if result.trials
                else self._qualities[result.model]
            )
            theirs = self._quality(best)[: len(ours)]
            users = _users(self.runner.evaluator)[: len(ours)]
            if ours.mean() >= MIN_PROMISE * theirs.mean() and (
                more := self._before(result.model, best)
            ):
                ours, theirs, users = map(np.append, (ours, theirs, users), more)
            if is_measurably_better(ours, theirs, users):
                return replace(result, validation=best.quality + float((ours - theirs).mean()))
        reason = f"Not measurably better than {best.name} on validation, so it cannot win."
        return replace(result, reason=reason, ceiling=best.quality)

    def _assembled(self, name: str, ensemble: Ensemble, executor: Executor) -> ModelResult:
        started = now()
        try:
            tuned = self._members(ensemble)
            context = replace(self.runner.context, executor=executor)
            model, qualities = ensemble.assemble(tuned, context)
        except NoGainError as error:
            return ModelResult(name, "left out", str(error))
        except OutOfTimeError:
            return ModelResult(name, "cut short", OUT_OF_TIME, seconds=now() - started)
        except Exception as error:
            return ModelResult(name, "failed", str(as_failure(error)))
        self._qualities[model], best = qualities, self.singles[0]
        gain = float((qualities - self._quality(best)[: len(qualities)]).mean())
        return ModelResult(
            name, model=model, validation=best.quality + gain, seconds=now() - started
        )

    def _members(self, ensemble: Ensemble) -> list[Tuned]:
        singles, runner = self.singles, self.runner
        able = [s for s in singles if runner.evaluator.can_rank(s.space.start.weighting)]
        if len(able) < ensemble.min_members:
            few = "Fewer than two models" if ensemble.min_members > 1 else "No model"
            raise NoGainError(f"{few} {'finished' if able == singles else 'can place new items'}.")
        return [
            Tuned(t.model, search.ranker(runner, self.executor), t.refit_seconds, t.rank_seconds)
            for search in able[: ensemble.max_considered]
            if (t := search.best)
        ]

    def _quality(self, search: Search) -> Doubles:
        """Of its best trial, in each validation case."""
        assert search.best is not None
        if (model := search.best.model) not in self._qualities:
            runner, executor = self.runner, self.executor._replace(deadline=math.inf)
            lists = runner.evaluator.lists(search.ranker(runner, executor), runner.k, executor)
            self._qualities[model] = runner.evaluator.case_values(lists, runner.k)
        return self._qualities[model]

    @cached_property
    def _earlier(self) -> Evaluator | None:
        """The slice before the validation cases, if those are few."""
        later = self.runner.evaluator
        if len(later) < FEW_CASES:
            with suppress(DataError):
                return Evaluator(later.split.validation, later.repeats, FEW_CASES, later.objective)
        return None

    def _before(self, model: Model, rival: Search) -> tuple[Doubles, Doubles, Doubles] | None:
        """The qualities of both in the earlier slice and its users, if there is time for that."""
        if (earlier := self._earlier) is None or rival.best is None:
            return None
        executor = self.executor.within(self.executor.seconds_left() / self.refits)
        run, k, found = self.runner.context.run, self.runner.k, self._earlier_qualities
        try:
            for each in {model, rival.best.model} - found.keys():
                ranker, _ = fit_and_time(each, earlier, run, executor)
                found[each] = earlier.case_values(earlier.lists(ranker, k, executor), k)
        except (OutOfTimeError, RecsmithError):
            return None
        return found[model], found[rival.best.model], _users(earlier)


def _users(evaluator: Evaluator) -> Doubles:
    """A number for each case's user, which is the same in every slice."""
    return evaluator.users.hashes[evaluator.case_users].astype(np.float64)
