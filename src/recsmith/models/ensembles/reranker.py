"""A learned second stage: boosted trees rank the members' candidates.

    the log:   |-------- members and features --------|-- labels --|
               |-- members and features --|-- labels --|

The labels are the latest events, and a candidate's features come only from those before them.
Several such windows are stacked. The trees are then put over members fitted on the whole log.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import islice
from typing import Self

import numpy as np

from recsmith.arrays import Doubles, Floats, Indices, Mask
from recsmith.data.interactions import Interactions
from recsmith.data.split import Split
from recsmith.errors import MissingExtraError, first_line
from recsmith.evaluation.evaluator import Evaluator
from recsmith.kernels.csr import CSR
from recsmith.models.base import FitContext, Fitted
from recsmith.models.ensembles.base import Ensemble, NoGainError, Tuned
from recsmith.models.ensembles.boosting import Examples, boosted_trees, no_trees
from recsmith.models.settings import log_range, one_of, setting
from recsmith.runtime.clock import OutOfTimeError, now
from recsmith.runtime.extras import require_extra
from recsmith.scoring.boosted import Boosted
from recsmith.scoring.candidates import MemberScores
from recsmith.scoring.pair_features import PairFeatures
from recsmith.scoring.ranker import Ranker
from recsmith.scoring.scorer import Request

# These bound the memory for training, whatever the size of the log.
MAX_CASES, MAX_HITS_PER_CASE, NEGATIVES_PER_HIT = 30_000, 30, 15
# Within a budget it samples fewer candidates, at about this pace, but no fewer than this.
EXAMPLES_PER_CORE_SECOND, MIN_EXAMPLES = 25_000, 50_000
EXAMPLES_PER_JUDGED_CASE = 5  # ranking for a case costs as much as learning from so many
EXAMPLES_PER_CASE = 30  # about
CASES_AT_ONCE = 4096
MIN_HITS = 20  # on each side, to learn from and to stop by
STOPPING_EVERY = 6  # users
MAX_MEMBERS = 4
# Of the time for assembling, the members' fits may take the first share, and they and the
# sampling of candidates together the second. No tree is started after the third.
FITTING_SHARE, SAMPLING_SHARE, TRAINING_SHARE = 0.3, 0.4, 0.8


@dataclass(frozen=True, kw_only=True)
class Reranker(Ensemble):
    """Boosted trees rank other models' candidates, by their scores and by recency and repeats."""

    name = "reranker"
    learns_anew, min_members = True, 1

    n_windows: int = setting(5, "The most windows of labels that are stacked.", least=1, below=100)
    max_examples: int = setting(
        800_000, "It learns from about so many candidates at the most.", least=1
    )
    trees: int = setting(300, "The most trees. It stops when more do not help.", least=1)
    depth: int = setting(5, "The levels of a tree.", one_of(4, 5, 6, 7), least=1, most=10)
    learning_rate: float = setting(
        0.12, "The weight of each tree.", log_range(0.05, 0.3), above=0, most=1
    )

    def require_extras(self) -> None:
        super().require_extras()
        require_extra("rerank", "The reranker")
        try:
            import_module("lightgbm")
        except OSError as error:
            raise MissingExtraError(
                f"LightGBM cannot start ({first_line(error)}); install the system's OpenMP "
                "library, which is libgomp1 on Debian and libomp in Homebrew."
            ) from error

    @property
    def stochastic(self) -> bool:
        return True

    def reserved_share(self, split: Split) -> float:
        """Without order it has few features to add, and gets only what time is left."""
        return 0.33 if split.in_order else 0.0

    def combine(self, rankers: Sequence[Ranker], context: FitContext) -> Fitted:
        scorer = self.untrained(rankers, context.data, context.repeats)
        earlier = context.warm_start and context.warm_start.scorer
        if isinstance(earlier, Boosted) and list(earlier.gains) == _feature_names(scorer):
            kept = replace(scorer, trees=earlier.trees, gains=earlier.gains)
            return Fitted(kept, "The reranker kept its trees, over updated members and features.")
        self.require_extras()
        return Fitted(*self._trained(scorer, self.examples(context), context))

    def _trained(
        self,
        scorer: Boosted,
        examples: Examples | None,
        context: FitContext,
        until: float = math.inf,
    ) -> tuple[Boosted, str]:
        """With its trees, of which none is started after `until`, and a note."""
        if examples is None or not _are_enough(examples):
            return scorer, "Too few events to learn from, so the members' ranks decide."
        sizes = self.trees, self.depth, self.learning_rate
        trees, gains = boosted_trees(examples, *sizes, context.run.seed, context.executor, until)
        shares = (gains / max(gains.sum(), 1e-30)).tolist()
        named = dict(zip(_feature_names(scorer), shares, strict=True))
        note = f"Grew {len(trees.leaves)} trees on {len(examples.is_hit):,} candidates."
        return replace(scorer, trees=trees, gains=named), note

    def untrained(self, rankers: Sequence[Ranker], data: Interactions, repeats: bool) -> Boosted:
        names = tuple(_distinct([member.name for member in self.members]))
        features = PairFeatures.of(self.weighting.scope(data), repeats)
        trees = no_trees(self.depth)
        return Boosted(
            tuple(rankers),
            names,
            features,
            trees,
            {},
            n_candidates=self.candidates,
            repeats=repeats,
        )

    def examples(self, context: FitContext, until: float = math.inf) -> Examples | None:
        """The sampled candidates of the windows, from the latest back until there are enough."""
        parts: list[Examples] = []
        for evaluator, rankers in islice(self.windows(context, MAX_CASES), self.n_windows):
            scorer = self.untrained(rankers, evaluator.split.train, context.repeats)
            for start in range(0, len(evaluator), CASES_AT_ONCE):
                some = np.arange(start, min(start + CASES_AT_ONCE, len(evaluator)), dtype=np.int32)
                parts += self._examples_of(scorer, evaluator.subset(some), context)
                if sum(len(part.is_hit) for part in parts) >= self.max_examples or now() > until:
                    return Examples.joined(parts)
        return Examples.joined(parts) if parts else None

    def _examples_of(
        self, scorer: Boosted, cases: Evaluator, context: FitContext
    ) -> list[Examples]:
        for_stopping = (cases.users.hashes % STOPPING_EVERY == 0)[cases.case_users]

        def sampled(
            first: int, piece: Request, members: list[MemberScores], listed: CSR
        ) -> Examples:
            case = first + listed.row_numbers()
            is_hit = cases.truth.find(case, listed.indices) >= 0
            chance = _chances(listed, is_hit)
            keep = np.random.default_rng([context.run.seed, first]).random(len(case)) < chance
            table = scorer.table(piece, members, listed.select(keep))
            is_hit, case = is_hit[keep], case[keep]
            # Every case counts alike in a metric, however much it has to find.
            weight = (1 / (chance[keep] * np.sqrt(cases.relevant[case]))).astype(np.float32)
            prior = _levelled(scorer.prior(table), case - first, is_hit, weight)
            return Examples(table, is_hit, weight, prior, for_stopping[case])

        request = cases.request(self.weighting)._replace(executor=context.executor)
        return scorer.map_candidates(sampled, request, self.candidates)

    def assemble(self, tuned: Sequence[Tuned], context: FitContext) -> tuple[Self, Doubles]:
        evaluator = context.validation
        assert evaluator is not None
        executor = context.executor
        affordable = EXAMPLES_PER_CORE_SECOND * executor.threads * executor.seconds_left()
        affordable -= EXAMPLES_PER_JUDGED_CASE * len(evaluator)
        if affordable < MIN_EXAMPLES:
            raise OutOfTimeError
        most = int(min(affordable, self.max_examples))
        n_windows = min(self.n_windows, math.ceil(most / EXAMPLES_PER_CASE / len(evaluator)))
        chosen = self._complementary(tuned, evaluator, n_windows, context)
        model = self.like(evaluator.split, members=[t.model for t in chosen], max_examples=most)
        started, seconds = now(), executor.seconds_left()
        examples = model.examples(context, started + SAMPLING_SHARE * seconds)
        untrained = model.untrained([t.ranker for t in chosen], context.data, context.repeats)
        scorer = model._trained(untrained, examples, context, started + TRAINING_SHARE * seconds)[0]
        if examples is not None and seconds < math.inf:  # so that a refit takes no longer
            model = replace(model, max_examples=min(most, len(examples.is_hit)))
            if now() > started + TRAINING_SHARE * seconds:
                model = replace(model, trees=max(1, len(scorer.trees.leaves)))
        unlimited = executor._replace(deadline=math.inf)  # or all that work would be lost
        lists = evaluator.lists(model.ranker(scorer, context.data), context.k, unlimited)
        return model, evaluator.case_values(lists, context.k)

    def _complementary(
        self, tuned: Sequence[Tuned], evaluator: Evaluator, n_windows: int, context: FitContext
    ) -> list[Tuned]:
        """The best model that there is time for, and then each that finds most of the rest."""
        seconds, chosen = FITTING_SHARE * context.executor.seconds_left(), list[Tuned]()
        sample = evaluator.subset(np.arange(min(len(evaluator), CASES_AT_ONCE)))
        missed = 1 / np.repeat(sample.relevant, sample.truth.lengths)
        found: dict[int, Mask] = {}
        waiting = list(range(len(tuned)))

        def cost(at: int) -> float:
            each = tuned[at]
            return each.rank_seconds + n_windows * (each.fit_seconds + each.rank_seconds)

        def finds(at: int) -> Mask:
            if at not in found:
                lists = sample.lists(tuned[at].ranker, context.k, context.executor)
                rows = np.repeat(np.arange(len(lists)), lists.shape[1])
                found[at] = np.isin(np.arange(len(missed)), sample.truth.find(rows, lists.ravel()))
            return found[at]

        while len(chosen) < MAX_MEMBERS and (waiting := [a for a in waiting if cost(a) < seconds]):
            at = max(waiting, key=lambda a: missed[finds(a)].sum()) if chosen else waiting[0]
            missed[finds(at)], seconds = 0, seconds - cost(at)
            chosen.append(tuned[at])
            waiting.remove(at)
        if not chosen:
            raise NoGainError("No model fits quickly enough to be fitted for each window.")
        return chosen


def _feature_names(scorer: Boosted) -> list[str]:
    n_items = max(len(member.popularity) for member in scorer.members)
    request = Request.of_items(np.zeros(1, np.int32), n_items)
    columns = scorer.columns(request, *scorer.retrieve(request, 1))
    return _distinct([name for name, _ in columns])  # a table's columns have any names


def _distinct(names: list[str]) -> list[str]:
    """A name that occurs twice gets the number of its place."""
    return [f"{n} {at + 1}" if names.count(n) > 1 else n for at, n in enumerate(names)]


def _chances(candidates: CSR, is_hit: Mask) -> Doubles:
    """Of being sampled. A case with no hit among its candidates says nothing of their order."""
    hits = candidates.select(is_hit).lengths
    wanted = np.minimum(hits, MAX_HITS_PER_CASE)
    of_hits = wanted / np.maximum(hits, 1)
    of_others = NEGATIVES_PER_HIT * np.sqrt(4 * wanted) / np.maximum(candidates.lengths - hits, 1)
    rows = candidates.row_numbers()
    return np.minimum(np.where(is_hit, of_hits[rows], of_others[rows]), 1)


def _levelled(prior: Floats, case: Indices, is_hit: Mask, weight: Floats) -> Floats:
    """Moved to each case's own share of hits, so that trees learn the order within a list, and
    not who buys much.
    """
    hits, expected = (np.bincount(case, weight * each) + 1e-9 for each in (is_hit, np.exp(prior)))
    return np.asarray(prior + np.log(hits / expected)[case], np.float32)


def _are_enough(examples: Examples) -> bool:
    counts = np.bincount(2 * examples.for_stopping + examples.is_hit, minlength=4)
    return bool(counts.min() >= MIN_HITS)
