"""Which search gets the next trial and for how long, and running trials here or on Ray."""

import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Literal

import optuna

from recsmith.errors import TrainingError
from recsmith.runtime.executor import Executor
from recsmith.tuning.search import Search
from recsmith.tuning.trial import Outcome, Trial, TrialRunner, TrialSpec

MAX_TRIALS = 60
TRIALS_WITHOUT_GAIN = 20
# A model below this share of the best default quality, after so many trials, is given up.
HOPELESS_SHARE, HOPELESS_AFTER = 0.75, 8
# The part of the free time that the first trials of the slower models may take together.
FIRST_TRIALS_SHARE = 0.6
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
                handle, spec = search.ask(min(seconds, executor.seconds_left()))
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

    Every model gets its defaults first, and the rest of the time goes to those near the lead.
    With `trials`, each gets that many or its whole grid instead, unless the deadline comes first.

    `growth` is how much longer a fit takes on the training data than on its validation part, and
    `final_growth` the same for all the data. With `for_ensembles`, the best few may be shipped
    together.
    """

    def __init__(
        self,
        searches: Sequence[Search],
        executor: Executor,
        trials: int | None,
        growth: float,
        final_growth: float,
        for_ensembles: bool = False,
    ) -> None:
        self.searches, self.executor, self.trials = searches, executor, trials
        self.growth, self.final_growth = growth, final_growth
        self.n_shipped = MAX_SHIPPED if for_ensembles else 1
        self._allowed: dict[Search, float] = {}  # the seconds of its latest trial

    def next_turn(self) -> Turn:
        if self.trials:
            going = [s for s in self.searches if not self._is_done(s) and self._can_go_on(s)]
            search = min(going, key=lambda s: s.started, default=None)
            return None if search is None else self._allowing(search, self.free_seconds())
        return self._first_trial() or self._most_promising()

    def stop_reason(self, search: Search) -> StopReason:
        """Why a search ended, once there is no next turn."""
        if not self._is_done(search):
            return "cut short"
        return "given up" if not self.trials and self._is_hopeless(search) else "tuned"

    def free_seconds(self) -> float:
        """What is left once time is set aside for an ensemble, the test and the final fit."""
        ranked = sorted((s for s in self.searches if s.best), key=lambda s: -s.quality)
        reserve = 0.0
        for place, search in enumerate(ranked):
            assert search.best is not None
            fit, rank = search.best.refit_seconds, search.best.rank_seconds
            reserve += fit * self.growth + 2 * rank
            if place < self.n_shipped:  # it may be part of what is shipped
                reserve += fit * self.final_growth
        return self.executor.seconds_left() - reserve

    def _first_trial(self) -> Turn:
        waiting = [search for search in self.searches if not search.started]
        if not waiting:
            return None
        sharing = 2 if waiting[0].space.start.simple else len(waiting) / FIRST_TRIALS_SHARE
        return self._allowing(waiting[0], self.free_seconds() / sharing)

    def _most_promising(self) -> Turn:
        lead = max(1e-9, *(search.quality for search in self.searches))

        def share_spent(search: Search) -> float:
            seconds = search.seconds * search.started / len(search.trials)  # running ones too
            return seconds / max(search.quality / lead, 0.5) ** 8

        going = [
            s for s in self.searches if s.trials and not self._is_done(s) and self._can_go_on(s)
        ]
        search = min(going, key=share_spent, default=None)
        return None if search is None else self._allowing(search, self.free_seconds())

    def _is_hopeless(self, search: Search) -> bool:
        """The defaults set the bar, so that a search ends at the same trial on any machine."""
        bar = HOPELESS_SHARE * max(
            (s.trials[0].quality or 0 for s in self.searches if s.trials), default=0
        )
        behind = len(search.trials) >= HOPELESS_AFTER and search.quality < bar
        return behind and not (search.exhausted or search.space.grid)

    def _is_done(self, search: Search) -> bool:
        if self.trials:
            return search.exhausted or (search.started >= self.trials and not search.space.grid)
        stalled = search.trials_since_gain() >= TRIALS_WITHOUT_GAIN or search.started >= MAX_TRIALS
        return search.exhausted or self._is_hopeless(search) or (stalled and not search.space.grid)

    def _can_go_on(self, search: Search) -> bool:
        if not search.trials:
            return True
        last = search.trials[-1]
        if last.cut_short and last.quality is None:
            allowance = self._allowance(search, self.free_seconds())
            return search.best is None and allowance > MIN_TIME_INCREASE * self._allowed[search]
        if search.best is None:
            return search.may_recover()
        return (1 + self.growth) * search.best.seconds < self.free_seconds()

    def _allowing(self, search: Search, seconds: float) -> Turn:
        self._allowed[search] = max(0.0, self._allowance(search, seconds))
        return search, self._allowed[search]

    def _allowance(self, search: Search, seconds: float) -> float:
        # A trial that turns out best is fitted again, and that has to fit in the time too.
        promised = 0.0 if search.best is None else search.best.refit_seconds * self.growth
        return (seconds + promised) / (1 + self.growth + self.final_growth)
