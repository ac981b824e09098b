"""Ensembles of the tuned models, and whether they have earned their place above them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from recsmith.arrays import Doubles
from recsmith.errors import as_failure
from recsmith.evaluation.statistics import is_measurably_better
from recsmith.models.base import Model
from recsmith.models.ensembles.base import Ensemble, NoGainError, Tuned
from recsmith.report.result import ModelResult
from recsmith.runtime.clock import OutOfTimeError, now
from recsmith.runtime.executor import Executor
from recsmith.tuning.search import Search
from recsmith.tuning.trial import OUT_OF_TIME, TrialRunner


class SecondStages:
    """Works on validation data alone. An ensemble is judged on cases that it did not learn from."""

    def __init__(self, searches: Sequence[Search], runner: TrialRunner, executor: Executor) -> None:
        self.runner, self.executor = runner, executor
        self.searches = {search.name: search for search in searches}
        self._qualities: dict[Model, Doubles] = {}

    @property
    def singles(self) -> list[Search]:
        """The searches of single models that can be shipped, the best first."""
        found = (s for s in self.searches.values() if s.best and s.space.start.savable)
        singles = (search for search in found if not isinstance(search.space.start, Ensemble))
        return sorted(singles, key=lambda search: -search.quality)

    def assembled(self, ensembles: Mapping[str, Ensemble], n_fits: float) -> list[ModelResult]:
        """A row for each. One that learns anew for its test and its last fit takes `n_fits` times
        as long in all, and any other takes at most half of the time.
        """
        results = []
        for name, each in ensembles.items():
            seconds = self.executor.seconds_left() / (n_fits if each.learns_anew else 2)
            results.append(self._assembled(name, each, self.executor.within(seconds)))
        return results

    def judged(self, result: ModelResult) -> ModelResult:
        """An ensemble may win only if it is measurably better than every single model."""
        if not (isinstance(result.model, Ensemble) and self.singles):
            return result
        best, users = self.singles[0], self.runner.evaluator.case_users
        ours = (
            self._quality(self.searches[result.name])
            if result.trials
            else self._qualities[result.model]
        )
        if is_measurably_better(ours, self._quality(best), users):
            return result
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
        self._qualities[model], quality = qualities, float(qualities.mean())
        return ModelResult(name, model=model, validation=quality, seconds=now() - started)

    def _members(self, ensemble: Ensemble) -> list[Tuned]:
        savable = self.singles
        able = [s for s in savable if self.runner.evaluator.can_rank(s.space.start.weighting)]
        if len(able) < ensemble.min_members:
            problem = "finished" if len(savable) == len(able) else "can place new items"
            raise NoGainError(
                f"{'Fewer than two models' if ensemble.min_members > 1 else 'No model'} {problem}."
            )
        return [
            Tuned(
                t.model, search.ranker(self.runner, self.executor), t.refit_seconds, t.rank_seconds
            )
            for search in able[: ensemble.max_considered]
            if (t := search.best)
        ]

    def _quality(self, search: Search) -> Doubles:
        """Of its best trial, in each validation case."""
        assert search.best is not None
        if (model := search.best.model) not in self._qualities:
            runner, executor = self.runner, self.executor._replace(deadline=np.inf)
            lists = runner.evaluator.lists(search.ranker(runner, executor), runner.k, executor)
            self._qualities[model] = runner.evaluator.case_values(lists, runner.k)
        return self._qualities[model]
