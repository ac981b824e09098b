"""Computes ranking metrics for models on a split's held-out events."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from recsmith.arrays import Array, Doubles, Indices, Mask
from recsmith.data.ids import Ids
from recsmith.data.interactions import Interactions
from recsmith.data.split import Split
from recsmith.data.split.cases import Cases, cases_of
from recsmith.data.weighting import Weighting
from recsmith.errors import DataError
from recsmith.evaluation import metrics
from recsmith.evaluation.objective import NDCG, VALUE, Objective
from recsmith.kernels.csr import CSR
from recsmith.runtime.clock import now
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import require_count
from recsmith.scoring.counts import SameForAll
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.ranker import Ranker
from recsmith.scoring.scorer import EVERYTHING, Request

DEFAULT_K = (10, 20)
MAX_RECALL_CASES = 3000
# A sample has about so many items to find, and so many cases at the least.
SAMPLE_TARGETS, MIN_SAMPLE_CASES = 30_000, 2000


@dataclass(frozen=True)
class Evaluation:
    """How good a model's lists were.

    Attributes:
        metrics: The means over the cases that have a history, keyed like "ndcg@10". A case is a
            user, or under `next_event` one prefix of a user's events.
        per_user: A frame with a row for each of those cases, indexed by user.
        cold_metrics: The means over the cases that have none, and so get the fallback.
        users: How many distinct users have a case with a history.
        cold_users: How many have a case with none.
        cases: How many cases have a history.
        fit_seconds: The time of the fit.
        rank_seconds: The time of making the lists.

    Example:
        >>> rs.evaluate("ease", split).metrics["recall@20"]
    """

    metrics: dict[str, float]
    per_user: pd.DataFrame = field(repr=False)
    cold_metrics: dict[str, float] = field(repr=False)
    users: int
    cold_users: int
    fit_seconds: float = 0.0
    rank_seconds: float = 0.0

    @property
    def cases(self) -> int:
        return len(self.per_user)


def cutoffs(k: int | Iterable[int]) -> tuple[int, ...]:
    """One k or several, checked and in rising order."""
    given = list(k) if isinstance(k, Iterable) else [k]
    for each in given or [None]:  # type: ignore[list-item]
        require_count("k", each)
    return tuple(sorted({min(int(each), 2**31 - 1) for each in given}))


class Evaluator:
    """Computes ranking metrics for a split's cases that have something left to find.

    Its arrays have a row for each case. `users` are the distinct users, and `case_users` has the
    position there of each case's user. With `max_users`, there is a fixed sample of at most that
    many cases with a history, which is enough for choosing between settings. The quality of a
    list is the metric of `objective`, at the k that a caller gives.
    """

    def __init__(
        self,
        split: Split,
        repeats: bool = False,
        max_users: int | None = None,
        objective: Objective = NDCG,
    ) -> None:
        self.repeats, self.objective = repeats, objective
        cases = cases_of(split, repeats)
        if not cases.warm.any():
            raise DataError(
                f"Holding out {split.protocol} leaves no user with both a history and "
                f"{'an item' if repeats else 'a new item'} to find; choose another split"
                f"{'' if repeats else ', or count repeats with --repeats'}."
            )
        self._cover(split)
        # IDs are in the order of their hashes, so the first few are a random sample.
        self._ask(cases.take(np.flatnonzero(cases.warm)[:max_users]) if max_users else cases)

    def __len__(self) -> int:
        return len(self.case_users)

    def subset(self, rows: Array) -> "Evaluator":
        """For some of the cases, whose `rows` must be ascending."""
        part = copy(self)
        part._ask(self.cases.take(rows))
        part._requests = {scope: each.take(rows) for scope, each in self._requests.items()}
        return part

    def first(self, count: int) -> "Evaluator":
        """For a random sample: that many cases with a history, and the cold ones among them."""
        warm = np.flatnonzero(self.warm)
        return self if len(warm) <= count else self.subset(np.arange(warm[count]))

    def knowing(self, data: Interactions) -> "Evaluator":
        """The same cases, for a model that was fitted on `data`."""
        other = copy(self)
        other._cover(replace(self.split, train=data))
        other._ask(self.cases)
        return other

    def _cover(self, split: Split) -> None:
        self.split = split
        # A model may know only the first of these.
        self.items = split.train.widened(items=True, users=False).items
        self.ranked = EVERYTHING if split.only is None else split.only.locate(self.items) >= 0
        values = self.objective.values
        self._worth = None if values is None else values.of(self.items)

    def sample(self, max_cases: int | None = None) -> "Evaluator":
        """The first cases, which are a fair sample: enough to tell close settings apart."""
        enough = int(np.searchsorted(np.cumsum(self.relevant), SAMPLE_TARGETS))
        cases = max(min(enough, max_cases or enough), MIN_SAMPLE_CASES)
        if cases < len(self) and cases not in self._samples:
            self._samples[cases] = self.subset(np.arange(cases))
        return self._samples.get(cases, self)

    def _ask(self, cases: Cases) -> None:
        self.cases, wanted = cases, cases.wanted
        users, case_users = np.unique(cases.user, return_inverse=True)
        self.users: Ids = cases.asked.users.subset(users)
        self.case_users: Indices = case_users.astype(np.int32)
        self.warm: Mask = cases.warm
        self.relevant = wanted.lengths  # counts items that training never saw, too
        columns = self.items.locate(cases.asked.items)[wanted.indices]
        self.truth = CSR.from_pairs(
            wanted.row_numbers()[columns >= 0], columns[columns >= 0], (len(self), len(self.items))
        )
        self._latest: Request | None = None
        self._samples: dict[int, Evaluator] = {}
        self._requests: dict[tuple[bool, bool], Request] = {}

    def request(self, weighting: Weighting) -> Request:
        """What a model is asked, over the users and items that such a weighting covers."""
        if (scope := (weighting.new_items, weighting.new_users)) not in self._requests:
            self._requests[scope] = self._new_request(weighting.scope(self.split.train))
        return self._requests[scope]

    def can_rank(self, weighting: Weighting) -> bool:
        """False for a model that can place none of the items in question."""
        known = len(weighting.scope(self.split.train).items)
        return len(self.ranked) == 0 or bool(self.ranked[:known].any())

    def lists(
        self, ranker: Ranker, k: int, executor: Executor, rows: Indices | None = None
    ) -> Indices:
        """For the cases, or some of them. A model that cannot rank gets the fallback: chance."""
        if not self.can_rank(ranker.weighting):
            nothing = np.zeros(len(self.items), np.float32)
            ranker = Ranker(SameForAll(nothing), Weighting(new_items=True), nothing)
        request = self.prepared(ranker)._replace(executor=executor)
        return ranker.rank(request if rows is None else request.take(rows), k).items

    def prepared(self, ranker: Ranker) -> Request:
        """The latest is kept, since trial after trial weighs histories in the same way."""
        if self._latest is None or self._latest.weighting != ranker.weighting:
            self._latest = ranker.prepared(self.request(ranker.weighting))
        return self._latest._replace(weighting=ranker.weighting)

    def quality(self, ranker: Ranker, k: int, executor: Executor) -> float:
        """The one number by which settings and models are chosen: the mean objective at k."""
        return float(self.case_values(self.lists(ranker, k, executor), k)[self.warm].mean())

    def rating_quality(self, ranker: Ranker) -> float:
        """The same for a model of ratings: 1 / RMSE."""
        return 1 / max(self.rating_errors(ranker)["rmse"], 1e-9)

    def qualities(self, ranker: Ranker, k: int, executor: Executor, rows: Indices) -> Doubles:
        """Of each of some of the cases."""
        return self.case_values(self.lists(ranker, k, executor, rows), k, rows)

    def case_values(self, lists: Indices, k: int, rows: Indices | None = None) -> Doubles:
        """The quality of a list for each case, or for each of `rows`."""
        return self._measured(self.objective.metric, lists, self.hits(lists, rows), k, rows)

    def _measured(
        self, metric: str, lists: Indices, hits: Mask, k: int, rows: Indices | None = None
    ) -> Doubles:
        if metric == VALUE:
            assert self._worth is not None
            return metrics.value(hits[:, :k], lists[:, :k], self._worth)
        relevant = self.relevant if rows is None else self.relevant[rows]
        return metrics.PER_USER[metric](hits[:, :k], relevant, k)

    def candidate_recall(self, ranker: Ranker, k: int, executor: Executor) -> float | None:
        """The mean share of a case's items that are among a second stage's candidates."""
        rows = np.flatnonzero(self.warm)[:MAX_RECALL_CASES].astype(np.int32)
        request = ranker.prepared(self.request(ranker.weighting).take(rows))
        if (listed := ranker.scorer.candidates(request._replace(executor=executor), k)) is None:
            return None
        found = listed.select(self.truth.find(rows[listed.row_numbers()], listed.indices) >= 0)
        return float((found.lengths / self.relevant[rows]).mean())

    def evaluate(
        self, ranker: Ranker, ks: tuple[int, ...], executor: Executor
    ) -> tuple[Evaluation, Indices]:
        """Also returns the lists."""
        self.request(ranker.weighting)  # is not the model's time
        started = now()
        lists = self.lists(ranker, ks[-1], executor)
        seconds, result = now() - started, self.evaluate_lists(lists, ks)
        errors = self.rating_errors(ranker)
        return replace(result, metrics=result.metrics | errors, rank_seconds=seconds), lists

    def rating_errors(self, ranker: Ranker) -> dict[str, float]:
        """RMSE and MAE over all held-out ratings, low ones too; empty if there are none.

        An item that training has only low ratings of is predicted by their mean.
        """
        scorer, train = ranker.scorer, self.split.train
        if not (isinstance(scorer, Embedding) and scorer.rating_scale):
            return {}
        if (ratings := (test := self.split.asked.rated).events.rating) is None:
            return {}
        history = self.split.histories(test.users)
        request = ranker.prepared(Request(history, train.users.locate(test.users), history.pairs()))
        items = train.items.locate(test.items)[test.events.item]
        means = train.mean_ratings(test.items)[test.events.item]
        predicted = scorer.ratings(request, test.events.user, items, means)
        return metrics.rating_errors(predicted, ratings)

    def evaluate_lists(self, items: Indices, ks: tuple[int, ...]) -> Evaluation:
        """Every metric at every k, of a list for each case."""
        hits, warm = self.hits(items), self.warm
        train = self.split.train
        shares = np.maximum(train.widened(True, False).item_counts, 1) / len(train.users)
        among = self.ranked if len(self.ranked) else np.arange(len(shares)) < len(train.items)
        values: dict[str, Doubles] = {}
        means, cold_means = {}, {}
        for k in ks:
            for name in [*metrics.PER_USER, *([VALUE] if self.objective.values else [])]:
                per_user = values[f"{name}@{k}"] = self._measured(name, items, hits, k)
                means[f"{name}@{k}"] = float(per_user[warm].mean())
                if not warm.all():
                    cold_means[f"{name}@{k}"] = float(per_user[~warm].mean())
            values[f"novelty@{k}"] = metrics.novelty(items[:, :k], shares)
            spread = metrics.spread(items[warm, :k], shares, among)
            means |= {f"{name}@{k}": value for name, value in spread.items()}
        rows = np.argsort(np.argsort(self.users.natural_order())[self.case_users], kind="stable")
        rows = rows[warm[rows]]
        frame = pd.DataFrame(
            {name: column[rows] for name, column in values.items()},
            index=pd.Index(self.users.labels(self.case_users[rows]), name="user"),
        )
        users, cold_users = (len(np.unique(self.case_users[each])) for each in (warm, ~warm))
        return Evaluation(means, frame, cold_means, users, cold_users)

    def hits(self, items: Indices, rows: Indices | None = None) -> Mask:
        rows = np.repeat(
            np.arange(len(items), dtype=np.int32) if rows is None else rows, items.shape[1]
        )
        return (self.truth.find(rows, items.ravel()) >= 0).reshape(items.shape)

    def _new_request(self, scope: Interactions) -> Request:
        history, width = self.cases.histories(scope.items), len(scope.items)
        blocked = history.disliked() if self.repeats else history.pairs().union(history.disliked())
        candidates = None
        if (listed := self.split.candidates) is not None:
            candidates = listed.pairs_in(self.users, scope.items).take(self.case_users)
            candidates = candidates.union(self.truth.resized(width))
        users = scope.users.locate(self.users)[self.case_users]
        return Request(history, users, blocked, self.ranked[:width], candidates)
