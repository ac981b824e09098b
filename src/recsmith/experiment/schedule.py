"""Spending a budget of time or trials across the searches of a comparison."""

from collections.abc import Callable, Sequence

from recsmith.experiment.blending import BLENDED
from recsmith.experiment.search import Search
from recsmith.runtime.clock import seconds_left, time_limit

MOST_TRIALS = 60
TRIALS_WITHOUT_GAIN = 20
# A model below this share of the best default quality, after so many trials, is given up.
HOPELESS_SHARE, HOPELESS_AFTER = 0.75, 8
# The part of the free time that the first trials of the slower models may take together.
FIRST_TRIALS_SHARE = 0.6


class Schedule:
    """Every model gets its defaults first. The rest of the time goes to those near the lead.

    `growth` is how much longer a fit takes on the training data than on its validation part, and
    `final_growth` the same for all the data.
    """

    def __init__(
        self,
        searches: Sequence[Search],
        growth: float,
        final_growth: float,
        after_trial: Callable[[Search], None],
    ) -> None:
        self.searches, self.after_trial = searches, after_trial
        self.growth, self.final_growth = growth, final_growth

    def run_trials(self, trials: int) -> None:
        """The same number for each model, unless a time limit comes first."""
        for turn in range(trials):
            for search in self.searches:
                if len(search.trials) <= turn and not search.exhausted and self._can_go_on(search):
                    self._step(search, self.free_seconds())
        self._mark_unfinished(lambda search: len(search.trials) >= trials)

    def run_budget(self) -> None:
        for at, search in enumerate(self.searches):
            if not search.trials:
                sharing = (
                    2
                    if search.space.start.simple
                    else (len(self.searches) - at) / FIRST_TRIALS_SHARE
                )
                self._step(search, self.free_seconds() / sharing)
        # Measured against the defaults, a search ends at the same trial on any machine.
        bar = HOPELESS_SHARE * max(search.trials[0].quality or 0 for search in self.searches)

        def done(search: Search) -> bool:
            trials = len(search.trials)
            search.given_up = (
                trials >= HOPELESS_AFTER and search.quality < bar and not search.exhausted
            )
            settled = search.trials_since_gain() >= TRIALS_WITHOUT_GAIN
            return search.exhausted or search.given_up or settled or trials >= MOST_TRIALS

        while going := [s for s in self.searches if not done(s) and self._can_go_on(s)]:
            lead = max(1e-9, *(search.quality for search in self.searches))
            search = min(going, key=lambda s: s.seconds / max(s.quality / lead, 0.5) ** 8)
            self._step(search, self.free_seconds())
        self._mark_unfinished(done)

    def free_seconds(self) -> float:
        """What is left once time is set aside for the blend, the test and the final fit."""
        ranked = sorted((s for s in self.searches if s.best), key=lambda s: -s.quality)
        reserve = 0.0
        for place, search in enumerate(ranked):
            assert search.best is not None
            fit, rank = search.best.refit_seconds, search.best.rank_seconds
            reserve += fit * self.growth + 2 * rank
            if place < BLENDED:
                reserve += 5 * rank + (fit * self.final_growth if place < BLENDED - 1 else 0)
        return seconds_left() - reserve

    def _can_go_on(self, search: Search) -> bool:
        if not search.trials:
            return True
        last = search.trials[-1]
        if search.best is None or (last.cut_short and last.quality is None):
            return search.best is None and not last.cut_short and search.may_recover()
        return (1 + self.growth) * search.best.seconds < self.free_seconds()

    def _step(self, search: Search, seconds: float) -> None:
        # A trial that turns out best is fitted again, and that has to fit in the time too.
        repeats = self.growth + self.final_growth
        promised = 0.0 if search.best is None else search.best.refit_seconds * self.growth
        with time_limit((seconds + promised) / (1 + repeats)):
            search.step()
        self.after_trial(search)

    def _mark_unfinished(self, done: Callable[[Search], bool]) -> None:
        for search in self.searches:
            search.cut_short = not (
                search.exhausted or done(search) or (search.best is None and search.failure)
            )
