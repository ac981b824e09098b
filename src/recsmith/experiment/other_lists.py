"""Testing what ships beside the winner: its rules, `together`, and its places for new items."""

from dataclasses import replace

import numpy as np

from recsmith.arrays import Array, Indices, Mask
from recsmith.data.interactions import Interactions
from recsmith.data.split import Split
from recsmith.data.weighting import Weighting, recent_popularity
from recsmith.evaluation.evaluator import Evaluation, Evaluator
from recsmith.evaluation.folds import Folds
from recsmith.evaluation.statistics import paired_difference
from recsmith.experiment.outside_lists import recent_popularity_result
from recsmith.experiment.saved_models import shown_lists
from recsmith.kernels.csr import CSR
from recsmith.kernels.neighbours import Divisor, strongest
from recsmith.models.linear.together import baskets_of, fit_together
from recsmith.recommender.answers import completed
from recsmith.recommender.placing import placed
from recsmith.recommender.query import Question
from recsmith.recommender.state import RecommenderState
from recsmith.report.other_lists import HitRate
from recsmith.report.result import ModelResult
from recsmith.runtime.clock import OutOfTimeError, now
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import Run, log
from recsmith.scoring.counts import SameForAll
from recsmith.scoring.linear import SparseWeights
from recsmith.scoring.new_items import NewItems
from recsmith.scoring.ranker import Ranker
from recsmith.scoring.rules import NO_RULES, Rules
from recsmith.scoring.scorer import Request

K, MAX_CASES = 10, 10_000
# A plain count keeps so many pairs for each item, and so many in all.
MAX_COUNTED, MAX_PAIRS = 1000, 20_000_000


class OtherLists:
    """`together` is the result of `prepare`, and `fit_seconds` what these parts took to fit."""

    def __init__(self, run: Run, rules: Rules = NO_RULES, fits_together: bool = True) -> None:
        self.run, self.rules, self.fits_together = run, rules, fits_together
        self.together: HitRate | None = None
        self.fit_seconds = 0.0
        self._new_items: dict[Interactions, NewItems | None] = {}

    def prepare(self, split: Split, executor: Executor) -> None:
        """Do all that needs no model. No choice depends on it, so it can come before the search."""
        started, train = now(), split.train
        try:
            self._placed(train, executor)
            ranker = fit_together(train, executor) if self.fits_together else None
            self.fit_seconds = now() - started
            if ranker is not None and split.test.has_order:
                self.together = self._tested_together(split, ranker, executor)
        except OutOfTimeError as error:
            self.fit_seconds = self.fit_seconds or max(now() - started, error.seconds_needed or 0)
            log.warning("The budget leaves no time to test together and new items.")

    def evaluate(
        self, fold: Evaluator, ranker: Ranker, ks: tuple[int, ...], executor: Executor
    ) -> tuple[Evaluation, Indices]:
        """As `fold.evaluate`, but of the lists as they will be shown."""
        if not self.rules:
            return fold.evaluate(ranker, ks, executor)
        started, rec = now(), self._recommender(fold.split.train, ranker, self.rules, executor)
        lists = shown_lists(rec, fold, ks[-1], executor)
        test = fold.evaluate_lists(lists, ks)
        metrics = test.metrics | fold.rating_errors(ranker)
        return replace(test, metrics=metrics, rank_seconds=now() - started), lists

    def fallback_result(self, test: Folds, ks: tuple[int, ...], executor: Executor) -> ModelResult:
        """The test of recent popularity, under the same rules as the models."""
        result = recent_popularity_result(test, ks)
        if not self.rules:
            return result
        parts = []
        for fold in test.evaluators:
            popularity = recent_popularity(fold.split.train)
            ranker = Ranker(SameForAll(popularity), Weighting(), popularity)
            parts.append(self.evaluate(fold, ranker, ks, executor))
        whole, lists = test.pooled(parts)
        return replace(result, tests=(whole,), lists=(lists,))

    def of_new_items(self, fold: Evaluator, ranker: Ranker, executor: Executor) -> HitRate | None:
        """Lists of new items alone, for the cases that go on to take one, against chance."""
        train, truth = fold.split.train, fold.truth
        if (new := self._new_items.get(train)) is None:
            return None
        wanted = truth.select(truth.indices >= len(train.items)).lengths
        if len(rows := np.flatnonzero(fold.warm & (wanted > 0))[:MAX_CASES]) == 0:
            return None
        cases, n_new = fold.subset(rows), len(fold.items) - len(train.items)
        k = min(K, max(1, n_new // 4))  # a list of nearly all of them could not miss
        rules = Rules(allow=new.ids.to_list(), new_items=k)
        lists = shown_lists(self._recommender(train, ranker, rules, executor), cases, k, executor)
        left = n_new - np.arange(k)
        chance = 1 - ((left - wanted[rows, None]).clip(0) / left).prod(axis=1)
        return _hit_rate(k, cases.hits(lists).any(axis=1), "chance", chance, cases.case_users)

    def _tested_together(self, split: Split, ranker: Ranker, executor: Executor) -> HitRate | None:
        """An item that training never saw can be the hidden one, and is then a miss."""
        train, test = split.train, split.test
        baskets, events = baskets_of(test)
        if baskets.n_rows == 0:
            return None
        rows = np.arange(0, baskets.n_rows, -(-baskets.n_rows // MAX_CASES))
        baskets, users = baskets.take(rows), test.events.user[events[rows]]
        rec = self._recommender(train, ranker, self.rules, executor)
        items = rec.all_items.locate(test.items)[baskets.indices]
        hidden = baskets.indptr[:-1] + np.random.default_rng(self.run.seed).integers(
            baskets.lengths
        )
        is_shown = items >= 0
        is_shown[hidden] = False
        shape = baskets.n_rows, len(rec.all_items)
        shown = CSR.from_pairs(baskets.row_numbers()[is_shown], items[is_shown], shape)

        def hits(ranker: Ranker) -> Mask:
            request = Request.of_matrix(shown)._replace(executor=executor)
            asked = Question(request, rec.all_items, lambda rows: test.users.labels(users[rows]))
            asked.pasts = []
            lists = completed(rec.changed(basket_ranker=ranker), asked, K, NO_RULES).lists.items
            return np.asarray(((lists == items[hidden, None]) & (lists >= 0)).any(axis=1))

        counts = {
            name: hits(Ranker(SparseWeights(weights), Weighting(), ranker.popularity))
            for name, weights in plain_counts(baskets_of(train)[0], executor).items()
        }
        best = max(counts, key=lambda name: counts[name].mean())
        return _hit_rate(K, hits(ranker), f"the best count of pairs ({best})", counts[best], users)

    def _recommender(
        self, train: Interactions, ranker: Ranker, rules: Rules, executor: Executor
    ) -> RecommenderState:
        scope = ranker.weighting.scope(train)
        history = train.histories(scope.users, scope.items)
        is_needed = rules.new_items and len(scope.items) == len(train.items)
        new = self._placed(train, executor) if is_needed else None
        parts = scope.users, scope.items, train, history, ranker
        return RecommenderState("", {}, False, *parts, new_items=new).under(rules)

    def _placed(self, train: Interactions, executor: Executor) -> NewItems | None:
        if train not in self._new_items:
            self._new_items[train] = placed(train, train.items, None, self.run, executor)
        return self._new_items[train]


def plain_counts(baskets: CSR, executor: Executor) -> dict[str, CSR]:
    """How many baskets hold each pair: as it is, as a share of one item's, and as a cosine."""
    by_item, ones = baskets.transposed(), np.ones(baskets.width)
    sizes = np.maximum(by_item.lengths, 1)
    kept = max(K, min(MAX_COUNTED, MAX_PAIRS // baskets.width))
    counts = strongest(by_item, baskets, kept, Divisor.of(ones, ones), executor)
    cosines = strongest(by_item, baskets, kept, Divisor.of(sizes**0.5, sizes**0.5), executor)
    return {"raw": counts, "conditional": counts.scale_rows(1 / sizes), "cosine": cosines}


def _hit_rate(k: int, hits: Mask, baseline: str, theirs: Array, users: Array) -> HitRate:
    lead = paired_difference(hits[None].astype(float), theirs[None].astype(float), groups=users)
    return HitRate(k, len(hits), float(hits.mean()), baseline, float(theirs.mean()), lead)
