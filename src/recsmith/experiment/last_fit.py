"""The winner's fit on all the data, which no test has seen, and the check that it is sound."""

from dataclasses import dataclass, replace

import numpy as np

from recsmith.data.ids import Ids
from recsmith.data.interactions import Interactions
from recsmith.errors import TooLargeError, TrainingError, as_failure
from recsmith.evaluation.evaluator import Evaluator
from recsmith.evaluation.statistics import is_measurably_better
from recsmith.experiment.evaluate import fit_and_time
from recsmith.experiment.other_lists import OtherLists
from recsmith.models.base import Model
from recsmith.recommender import Recommender
from recsmith.recommender.fitting import equipped, fit
from recsmith.runtime.executor import Executor, running
from recsmith.runtime.options import Run, log
from recsmith.scoring.ranker import Ranker
from recsmith.store.validation import validate

CHECKED_CASES = 500
# On real logs, sound refits kept as little as 4% of their lists, but 46% of their quality and 73%
# of their coverage.
MIN_OVERLAP, MIN_QUALITY, MIN_COVERAGE, MAX_NEW_FALLBACKS = 0.3, 1 / 3, 0.25, 0.2


@dataclass(frozen=True)
class Drift:
    """The last fit against the tested one, on the same test cases.

    `overlap` is the share of the tested lists that stayed, and `new_fallbacks` the rise in the
    share of cases that get the fallback. `coverage` and `quality` are ratios to the tested fit's.
    """

    overlap: float
    coverage: float
    new_fallbacks: float
    quality: float
    is_measurably_worse: bool

    @property
    def fault(self) -> str:
        """What has gone astray, if anything has.

        A month of new events can replace most of a list, so a change alone proves nothing. But the
        last fit has seen the test events, and a sound one does not do far worse on them.
        """
        if self.new_fallbacks > MAX_NEW_FALLBACKS:
            return f"{self.new_fallbacks:.0%} more of the users got the fallback"
        if self.coverage < MIN_COVERAGE and self.quality < 1:
            return f"its lists held only {self.coverage:.0%} as many different items"
        if self.overlap < MIN_OVERLAP and self.quality < MIN_QUALITY and self.is_measurably_worse:
            return (
                f"it kept {self.overlap:.0%} of the tested lists and {self.quality:.0%} of their "
                "quality"
            )
        return ""


class LastFit:
    """Makes the recommender to ship. `tested` is the model as it was fitted for `test`."""

    def __init__(
        self, model: Model, test: Evaluator, tested: Ranker | None, run: Run, others: OtherLists
    ) -> None:
        self.together, self.rules = others.fits_together, others.rules
        self.model, self.test, self.run = model, test, local(run)
        self._tested = tested
        self.drift: Drift | None = None
        self.warning = ""

    def recommender(self) -> Recommender:
        try:
            with running(self.run) as executor:
                made = self._checked(executor)
        except Exception as error:
            raise as_failure(error) from error
        self._tested = None
        return made

    def _checked(self, executor: Executor) -> Recommender:
        sample, data = self.test.first(CHECKED_CASES), self.test.split.data
        before = _Listed(sample, self._tested_ranker(executor), executor)
        try:
            refitted = self._refitted()
            self.drift = _Listed(sample.knowing(data), refitted.ranker, executor).since(before)
            if not (fault := self.drift.fault):
                return refitted
            del refitted
        except TrainingError as error:
            fault = f"its numbers could not be trusted ({str(error).rstrip('.')})"
        made = _with_full_history(self.model, self._tested_ranker(executor), self.test)
        self.warning = (
            f"The last fit, on all the data, went astray: {fault}. The tested weights "
            "are shipped instead, with the users' full histories."
        )
        for noun, known, all_ids in (
            ("items", made.items, data.items),
            ("users", made.users, data.users),
        ):
            if unknown := np.count_nonzero(known.locate(all_ids) < 0):
                self.warning += f" They do not know {unknown:,} of the {noun} of the test set."
        log.warning("%s", self.warning)
        made = equipped(made, self.together, self.rules, self.run, executor)
        return made.changed(note=self.warning)

    def _refitted(self) -> Recommender:
        """Its search is exact, as it was in the test."""
        data, repeats = self.test.split.data, self.test.repeats
        try:
            return fit(
                self.model,
                data,
                repeats=repeats,
                index=False,
                together=self.together,
                rules=self.rules,
                **vars(self.run),
            )
        except TooLargeError:
            if self._tested is None:
                raise
        self._tested = None  # it may be what fills the memory
        return self._refitted()

    def _tested_ranker(self, executor: Executor) -> Ranker:
        return self._tested or fit_and_time(self.model, self.test, self.run, executor)[0]


class _Listed:
    """A ranker's lists for some cases, in a form that outlives the ranker."""

    def __init__(self, cases: Evaluator, ranker: Ranker, executor: Executor) -> None:
        k, self.cases = cases.objective.k, cases
        self.lists = cases.lists(ranker, k, executor)
        self.values = cases.case_values(self.lists, k)
        self.fallbacks = 1 - float(ranker.scorer.can_score(cases.prepared(ranker)).mean())
        self.n_items = len(np.unique(self.lists[self.lists >= 0]))

    def since(self, before: "_Listed") -> Drift:
        moved = np.append(self.cases.items.locate(before.cases.items), -1)[before.lists]
        kept = sum(np.isin(a[a >= 0], b).sum() for a, b in zip(moved, self.lists, strict=True))
        return Drift(
            int(kept) / max(int((before.lists >= 0).sum()), 1),
            self.n_items / max(before.n_items, 1),
            self.fallbacks - before.fallbacks,
            float(self.values.sum() / before.values.sum()) if before.values.any() else 1.0,
            is_measurably_better(before.values, self.values, self.cases.case_users),
        )


def local(run: Run) -> Run:
    """The same options, for work on this machine."""
    return replace(run, engine="optuna", address=None, trial_cpus=1, trial_gpus=0)


def _with_full_history(model: Model, ranker: Ranker, test: Evaluator) -> Recommender:
    """Users who came after the fit are added, unless its weights have a row for each user."""
    scope, data = model.weighting.scope(test.split.train), test.split.data

    def among(users: Ids) -> Recommender:
        log = _renumbered(data, users, scope.items)
        history = log.histories(users, scope.items)
        parts = model.name, model.settings, test.repeats, users, scope.items, log, history, ranker
        made = Recommender(*parts, can_update=False)  # the weights are not those of this log
        vars(made)["model"] = model
        return made

    try:
        validate(everyone := among(scope.users.extended(data.users)))
    except ValueError:
        return among(scope.users)
    return everyone


def _renumbered(data: Interactions, users: Ids, items: Ids) -> Interactions:
    moved = users.locate(data.users)
    return replace(
        data.without_paths(),
        users=users,
        items=items,
        events=data.events.renumbered(moved, items.locate(data.items)),
        dislikes=data.dislikes.renumbered(moved, None),
    )
