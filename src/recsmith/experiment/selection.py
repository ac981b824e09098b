"""Model selection: tuning every contender and assembling ensembles, on validation data alone."""

import math
from collections.abc import Sequence
from dataclasses import replace

from recsmith.evaluation.folds import Folds
from recsmith.experiment.final import events_growth, growth
from recsmith.experiment.second_stage import SecondStages
from recsmith.models.baselines import Popular
from recsmith.models.ensembles.base import Ensemble
from recsmith.report.result import ModelResult
from recsmith.runtime.executor import Executor
from recsmith.tuning.sampling import search_samples
from recsmith.tuning.scheduler import Callback, Scheduler, run_trials
from recsmith.tuning.search import Search
from recsmith.tuning.trial import TrialRunner


def tuned_results(
    searches: Sequence[Search],
    ensembles: dict[str, Ensemble],
    runner: TrialRunner,
    executor: Executor,
    callbacks: Sequence[Callback],
    test: Folds,
    trials: int | None,
) -> list[ModelResult]:
    """A row for each model, from validation alone. Only the size of `test` is used."""
    validation, split = runner.evaluator, test.split
    if searches and isinstance((first := searches[0]).space.start, Popular):
        # Its first trial has no deadline, so that there is a result however short the budget.
        unlimited = Executor(executor.threads)
        run_trials(
            lambda: None if first.trials else (first, math.inf), runner, unlimited, callbacks
        )
    budget = max(executor.seconds_left(), 0)
    kept = sum(each.reserved_share(validation.split) for each in ensembles.values())
    searching = executor.within(budget * (1 - kept))
    if budget < math.inf and not trials:
        search_samples(searches, runner, searching)
    growths = [growth(validation.split.train, larger) for larger in (split.train, split.data)]
    growths[0] = max(growths[0], events_growth(test))  # each fold has a fit of its own
    more_cases = len(test) / len(validation)
    scheduler = Scheduler(
        searches, searching, trials, growths[0], growths[1], more_cases, bool(ensembles)
    )
    run_trials(scheduler.next_turn, runner, searching, callbacks)
    free = executor.local()._replace(deadline=executor.deadline - scheduler.reserved_seconds())
    stages = SecondStages(searches, runner, free, sum(growths))
    assembled = stages.assembled(ensembles)
    if not any(each.model and each.ceiling is None for each in assembled):
        testing = growths[0] * sum(each.seconds for each in assembled if each.model)
        scheduler.go_on_until(executor.deadline - testing)
        run_trials(scheduler.next_turn, runner, scheduler.executor, callbacks)
    searched = [
        replace(
            ModelResult.of(s, scheduler.stop_reason(s)), seconds_needed=scheduler.budget_needed(s)
        )
        for s in searches
    ]
    return [stages.judged(each) for each in (*searched, *assembled)]
