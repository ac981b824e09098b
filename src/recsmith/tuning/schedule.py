"""Spending a budget of time or trials across the searches of a comparison."""

from collections.abc import Callable, Sequence

from recsmith.tuning.engine import Engine
from recsmith.tuning.search import Search

MAX_TRIALS = 60
TRIALS_WITHOUT_GAIN = 20
# A model below this share of the best default quality, after so many trials, is given up.
HOPELESS_SHARE, HOPELESS_AFTER = 0.75, 8
# The part of the free time that the first trials of the slower models may take together.
FIRST_TRIALS_SHARE = 0.6
# A model that has only run out of time goes again once it can have this many times as long.
MIN_TIME_INCREASE = 1.5

Choice = tuple[Search, float] | None


class Schedule:
    """Every model gets its defaults first. The rest of the time goes to those near the lead.

    `growth` is how much longer a fit takes on the training data than on its validation part, and
    `final_growth` the same for all the data. The best `n_candidates` may go into an ensemble.
    """

    def __init__(
        self,
        searches: Sequence[Search],
        engine: Engine,
        growth: float,
        final_growth: float,
        n_candidates: int = 0,
    ) -> None:
        self.searches, self.engine, self.n_candidates = searches, engine, n_candidates
        self.growth, self.final_growth = growth, final_growth
        self._allowed: dict[Search, float] = {}  # the seconds of its latest trial

    def run_trials(self, trials: int) -> None:
        """The same number for each model, or its whole grid, unless a time limit comes first."""

        def done(search: Search) -> bool:
            return search.exhausted or (search.started >= trials and not search.space.grid)

        def pick() -> Choice:
            going = [s for s in self.searches if not done(s) and self._can_go_on(s)]
            search = min(going, key=lambda s: s.started, default=None)
            return None if search is None else self._allowing(search, self.free_seconds())

        self.engine.drive(pick)
        self._mark_unfinished(done)

    def run_budget(self) -> None:
        self.engine.drive(lambda: self._first_trial() or self._most_promising())
        for search in self.searches:
            search.given_up = self._is_hopeless(search)
        self._mark_unfinished(self._is_settled)

    def free_seconds(self) -> float:
        """What is left once time is set aside for an ensemble, the test and the final fit."""
        ranked = sorted((s for s in self.searches if s.best), key=lambda s: -s.quality)
        reserve = 0.0
        for place, search in enumerate(ranked):
            assert search.best is not None
            fit, rank = search.best.refit_seconds, search.best.rank_seconds
            reserve += fit * self.growth + 2 * rank
            if place < self.n_candidates:
                reserve += 5 * rank
            if place < max(1, self.n_candidates - 1):  # it may be part of what is shipped
                reserve += fit * self.final_growth
        return self.engine.executor.seconds_left() - reserve

    def _first_trial(self) -> Choice:
        waiting = [search for search in self.searches if not search.started]
        if not waiting:
            return None
        sharing = 2 if waiting[0].space.start.simple else len(waiting) / FIRST_TRIALS_SHARE
        return self._allowing(waiting[0], self.free_seconds() / sharing)

    def _most_promising(self) -> Choice:
        lead = max(1e-9, *(search.quality for search in self.searches))

        def share_spent(search: Search) -> float:
            seconds = search.seconds * search.started / len(search.trials)  # running ones too
            return seconds / max(search.quality / lead, 0.5) ** 8

        going = [
            s for s in self.searches if s.trials and not self._is_settled(s) and self._can_go_on(s)
        ]
        search = min(going, key=share_spent, default=None)
        return None if search is None else self._allowing(search, self.free_seconds())

    def _is_hopeless(self, search: Search) -> bool:
        """Measured against the defaults, a search ends at the same trial on any machine."""
        bar = HOPELESS_SHARE * max(
            (s.trials[0].quality or 0 for s in self.searches if s.trials), default=0
        )
        behind = len(search.trials) >= HOPELESS_AFTER and search.quality < bar
        return behind and not (search.exhausted or search.space.grid)

    def _is_settled(self, search: Search) -> bool:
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

    def _allowing(self, search: Search, seconds: float) -> Choice:
        self._allowed[search] = max(0.0, self._allowance(search, seconds))
        return search, self._allowed[search]

    def _allowance(self, search: Search, seconds: float) -> float:
        # A trial that turns out best is fitted again, and that has to fit in the time too.
        promised = 0.0 if search.best is None else search.best.refit_seconds * self.growth
        return (seconds + promised) / (1 + self.growth + self.final_growth)

    def _mark_unfinished(self, done: Callable[[Search], bool]) -> None:
        for search in self.searches:
            search.cut_short = not (done(search) or (search.best is None and search.failure))
