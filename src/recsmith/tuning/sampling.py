"""Tuning on a growing sample of users, where a log is too large for its budget.

The winner is chosen on the largest sample that the budget bears. The simple models are first
searched on smaller ones, whose results are the priors of the next.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recsmith.data.interactions import Interactions
from recsmith.data.split import Split
from recsmith.evaluation.evaluator import Evaluator
from recsmith.models.portfolio import Prior
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import log
from recsmith.tuning.journal import Journal
from recsmith.tuning.scheduler import Scheduler, run_trials
from recsmith.tuning.search import Search
from recsmith.tuning.trial import TrialRunner

# A budget bears so many events for each second of a thread. A log a little larger is taken whole.
EVENTS_PER_SECOND, MIN_EVENTS, MAX_EXCESS = 15_000, 2_000_000, 1.5
SAMPLE_GROWTH, MIN_SAMPLE_EVENTS = 5, 300_000
# The search on a smaller sample has this share of the time of that on the next.
SAMPLE_TIME_SHARE = 0.25


def with_affordable_validation(split: Split, thread_seconds: float) -> Split:
    """The split, with a sample as its validation if the budget does not bear all of that."""
    shared = split.shared_validation
    data, make = (shared.data, shared.split_again) if shared else (split.train, split.split_again)
    affordable = max(EVENTS_PER_SECOND * thread_seconds, MIN_EVENTS)
    if len(data) <= MAX_EXCESS * affordable:
        return split
    share = affordable / len(data)
    return replace(split, shared_validation=replace(make(_sample(data, share)), user_share=share))


def search_samples(searches: Sequence[Search], runner: TrialRunner, executor: Executor) -> None:
    """Give each new search of a simple model its prior from a smaller sample, if that pays."""
    evaluator, split, run = runner.evaluator, runner.evaluator.split, runner.context.run
    searches = [s for s in searches if s.space.start.simple and s.space.is_open and not s.started]
    if not searches or len(split.train) < SAMPLE_GROWTH * MIN_SAMPLE_EVENTS:
        return
    executor = executor.within(SAMPLE_TIME_SHARE * executor.seconds_left())
    sample = split.split_again(_sample(split.data, 1 / SAMPLE_GROWTH))
    sample = replace(sample, user_share=split.user_share / SAMPLE_GROWTH)
    smaller = Evaluator(sample, evaluator.repeats, len(evaluator), evaluator.objective)
    runner = TrialRunner(smaller, runner.k, run, runner.shape)
    earlier = [Search(search.space, run.seed, Journal(runner, None)) for search in searches]
    search_samples(earlier, runner, executor)
    log.info("Searching on %.0f%% of the users.", 100 * sample.user_share)
    run_trials(Scheduler(earlier, executor, None, 0, 0, 0).next_turn, runner, executor, [])
    lead = max(search.quality for search in earlier)
    for search, found in zip(searches, earlier, strict=True):
        if (best := found.best) and lead > 0:
            seconds = executor.threads * (SAMPLE_GROWTH * best.refit_seconds + best.rank_seconds)
            settings = (best.model.settings, *search.space.prior.settings)
            search.start_from(Prior(found.quality / lead, seconds, settings))


def _sample(data: Interactions, share: float) -> Interactions:
    """Users are in random order, so the first ones are a fair sample."""
    return data.of_users(data.users.subset(np.arange(round(share * len(data.users)))))
