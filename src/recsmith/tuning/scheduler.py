"""Which search gets the next trial and for how long, and running trials here or on Ray."""

import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Literal

import optuna

from recsmith.errors import TrainingError
from recsmith.models.neural import TrainedModel
from recsmith.runtime.executor import Executor
from recsmith.tuning.search import Search
from recsmith.tuning.trial import Outcome, Trial, TrialRunner, TrialSpec

MAX_TRIALS = 60
TRIALS_WITHOUT_GAIN = 20
# A model is given up below the first share of the best first trial after so many trials, and
# below the second after so many without a gain.
HOPELESS_SHARE, BEHIND_SHARE, HOPELESS_AFTER = 0.75, 0.95, 8
# A search gets time in step with this power of its quality, as a share of the lead.
PROMISE_POWER, MIN_PROMISE, MIN_PRIOR_PROMISE = 12, 0.6, 0.75
# A first trial is worth so many others, and far more if it should beat all that have a result.
FIRST_TRIAL_WORTH, FAVOURITE_WORTH = 2, 30
# A model is not started if the portfolio expects it to need this many times what it could get.
ESTIMATE_ERROR = 2
# After the simple models' share of the time, so many networks may try to finish in the rest.
SIMPLE_SHARE, MAX_FIRST_NETWORKS = 0.2, 3
# A network's refit stops at the best epoch and checks none, so it takes this share of a trial.
NETWORK_REFIT_SHARE = 0.7
USUAL_SEARCH_SHARE = 0.7  # of a budget
OPTIONAL_TESTS_SHARE = 0.08
# A model that ran out of time is tried again if it can get at least this many times as long.
MIN_TIME_INCREASE = 1.5
MAX_SHIPPED = 3

#: The search to try next and the seconds that its trial may take, or None if there is none now.
Turn = tuple[Search, float] | None
Callback = Callable[[Search], None]
StopReason = Literal["tuned", "cut short", "given up"]


def run_trials(
    next_turn: Callable[[], Turn],
    runner: TrialRunner,
    executor: Executor,
    callbacks: Sequence[Callback],
) -> None:
    """Run trials until there is no next turn: one at a time here, or several at once on Ray."""

    def finish(search: Search, handle: optuna.Trial, outcome: Outcome) -> None:
        search.tell(handle, outcome)
        for callback in callbacks:
            callback(search)

    if (cluster := executor.cluster) is None:
        while turn := next_turn():
            search, seconds = turn
            handle, spec = search.ask(seconds)
            finish(search, handle, runner.run(spec, executor))
        return
    placed = cluster.put(runner)
    running: dict[Future[bytes], tuple[Search, optuna.Trial, TrialSpec]] = {}
    try:
        while True:
            while len(running) < cluster.slots and (turn := next_turn()):
                search, seconds = turn
                handle, spec = search.ask(seconds)
                spec = spec._replace(seconds=min(seconds, executor.seconds_left()))
                running[cluster.submit(_run_on_ray, placed, spec, gpu=True)] = search, handle, spec
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                search, handle, spec = running.pop(future)
                try:
                    outcome = pickle.loads(cluster.result(future))
                except TrainingError as error:
                    outcome = Outcome(Trial(spec.model, None, 0, error=str(error)), failure=error)
                finish(search, handle, outcome)
    finally:
        for future in running:
            cluster.cancel(future)


def _run_on_ray(runner: TrialRunner, spec: TrialSpec) -> bytes:
    """The outcome is returned as bytes, since arrays would come back from Ray read-only."""
    from ray import cloudpickle

    outcome = runner.run(spec, Executor(runner.context.run.trial_cpus))
    return bytes(cloudpickle.dumps(outcome, protocol=4))


class Scheduler:
    """Shares the time until the executor's deadline among the searches of a comparison.

    The next trial goes to the search that promises most for its time. Once the simple models have
    had their share, one network gets all that it needs to converge. With `trials`, each search
    gets that many or its whole grid instead, unless the deadline comes first.

    `growth` is how much longer a fit takes on the training data than on its validation part, and
    `final_growth` the same for all the data. The test has `case_growth` times the cases of
    validation. With `for_ensembles`, the best few may be shipped together.
    """

    def __init__(
        self,
        searches: Sequence[Search],
        executor: Executor,
        trials: int | None,
        growth: float,
        final_growth: float,
        case_growth: float = 1.0,
        for_ensembles: bool = False,
    ) -> None:
        self.searches, self.executor, self.trials = searches, executor, trials
        self.growth, self.final_growth, self.case_growth = growth, final_growth, case_growth
        self._network_fits = 1 + NETWORK_REFIT_SHARE * (growth + final_growth)
        self.n_shipped = MAX_SHIPPED if for_ensembles else 1
        self.seconds = max(executor.seconds_left(), 0)
        networks = (search for search in searches if _is_network(search))
        self.networks = sorted(networks, key=lambda search: -search.space.prior.quality)
        self._allowed: dict[Search, float] = {}  # the seconds of its latest trial

    def next_turn(self) -> Turn:
        going = [s for s in self.searches if not self._is_done(s) and self._can_go_on(s)]
        if self.trials:
            search = min(going, key=lambda s: s.started, default=None)
        else:
            search = self._first_network(going) or self._most_promising(going)
        if search is None:
            return None
        self._allowed[search] = self._allowance(search)
        return search, self._allowed[search]

    def go_on_until(self, deadline: float) -> None:
        """Take back the time that was kept for ensembles, since none of them will be shipped."""
        self.executor, self.n_shipped = self.executor._replace(deadline=deadline), 1

    def stop_reason(self, search: Search) -> StopReason:
        """Why a search ended, once there is no next turn."""
        if not self._is_done(search):
            return "cut short"
        return "given up" if not self.trials and self._is_hopeless(search) else "tuned"

    def reserved_seconds(self) -> float:
        """For the tests and the last fit. Models far down share what a small part allows."""
        ranked = sorted((s for s in self.searches if s.best), key=lambda s: -s.quality)
        best_network = next(filter(_is_network, ranked), None)
        needed = optional = 0.0
        for place, search in enumerate(ranked):
            assert search.best is not None
            fit, rank = search.best.refit_seconds, search.best.rank_seconds * self.case_growth
            if place < self.n_shipped:  # it may be part of what is shipped
                needed += fit * (self.growth + self.final_growth) + 2.5 * rank
            elif search is best_network:
                needed += fit * self.growth + 1.5 * rank
            else:
                optional += fit * self.growth + 1.5 * rank
        return needed + min(optional, OPTIONAL_TESTS_SHARE * self.seconds)

    def budget_needed(self, search: Search) -> float | None:
        """About the budget at which a network that ran out of time would have converged."""
        needs = [trial.seconds_needed for trial in search.trials if trial.seconds_needed]
        if not (needs and _is_network(search)):
            return None
        return needs[-1] * self._network_fits / (USUAL_SEARCH_SHARE * (1 - 2 * SIMPLE_SHARE))

    def _free_seconds(self) -> float:
        return self.executor.seconds_left() - self.reserved_seconds()

    def _would_be_first_network(self, search: Search) -> bool:
        return _is_network(search) and not any(each.best for each in self.networks)

    def _first_network(self, going: Sequence[Search]) -> Search | None:
        tried = [search for search in self.networks if search.started]
        if len(tried) >= MAX_FIRST_NETWORKS or any(s.best or not s.trials for s in tried):
            return None
        others = [search for search in going if not _is_network(search)]
        spent = sum(search.seconds for search in self.searches)
        if others and spent < SIMPLE_SHARE * self.seconds:
            return None
        bar = BEHIND_SHARE * max((s.space.prior.quality for s in self.networks), default=0)
        waiting = (s for s in self.networks if not s.started and s in going)
        return next((s for s in waiting if s.space.prior.quality >= bar or not others), None)

    def _most_promising(self, going: Sequence[Search]) -> Search | None:
        lead = max(1e-9, *(search.quality for search in self.searches))
        expected_lead = max((s.space.prior.quality for s in self.searches if s.best), default=0)

        def cost_for_promise(search: Search) -> float:
            prior = search.space.prior
            if not search.trials:
                may_lead = prior.quality > expected_lead and not _is_network(search)
                worth = FAVOURITE_WORTH if may_lead else FIRST_TRIAL_WORTH
                return (
                    prior.seconds / max(prior.quality, MIN_PRIOR_PROMISE) ** PROMISE_POWER / worth
                )
            seconds = search.seconds * (search.started + 1) / len(search.trials)  # running ones too
            return seconds / max(search.quality / lead, MIN_PROMISE) ** PROMISE_POWER

        ready = [
            search
            for search in going
            if search.trials or not (search.started or self._would_be_first_network(search))
        ]
        return min(ready, key=cost_for_promise, default=None)

    def _is_hopeless(self, search: Search) -> bool:
        """The first trials set the bar, so that a search ends at the same trial on any machine."""
        bar = max((s.trials[0].quality or 0 for s in self.searches if s.trials), default=0)
        behind = len(search.trials) >= HOPELESS_AFTER and search.quality < HOPELESS_SHARE * bar
        stuck = search.trials_since_gain() >= HOPELESS_AFTER and search.quality < BEHIND_SHARE * bar
        return (behind or stuck) and not (search.exhausted or search.space.grid)

    def _is_done(self, search: Search) -> bool:
        if self.trials:
            return search.exhausted or (search.started >= self.trials and not search.space.grid)
        stalled = search.trials_since_gain() >= TRIALS_WITHOUT_GAIN or search.started >= MAX_TRIALS
        return search.exhausted or self._is_hopeless(search) or (stalled and not search.space.grid)

    def _can_go_on(self, search: Search) -> bool:
        if not search.trials:
            is_first = self._would_be_first_network(search)
            expected = 0 if is_first else search.space.prior.seconds / self.executor.threads
            return expected / ESTIMATE_ERROR < self._allowance(search)
        last = search.trials[-1]
        if last.cut_short and last.quality is None:
            needed = max(MIN_TIME_INCREASE * self._allowed[search], last.seconds_needed or 0)
            return search.best is None and self._allowance(search) > needed
        if search.best is None:
            return search.may_recover()
        return (1 + self.growth) * search.best.seconds < self._free_seconds()

    def _allowance(self, search: Search) -> float:
        """A trial that turns out best is fitted again, and that has to fit in the time too."""
        free, fits = max(self._free_seconds(), 0.0), 1 + self.growth + self.final_growth
        if search.best is not None:
            return (free + search.best.refit_seconds * self.growth) / fits
        if self._would_be_first_network(search):
            return free / self._network_fits
        is_favourite = search.space.prior.settings and search.space.prior.quality > BEHIND_SHARE
        return free / fits / (1 if is_favourite or self.trials or search.trials else 2)


def _is_network(search: Search) -> bool:
    return isinstance(model := search.space.start, TrainedModel) and not model.simple
