"""Computes ranking metrics for models on a split's held-out events."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from recsmith.arrays import Doubles, Indices, Mask
from recsmith.data.ids import Ids
from recsmith.data.recency import Weighting
from recsmith.data.split import Split
from recsmith.errors import DataError
from recsmith.evaluation import metrics
from recsmith.evaluation.metrics import rating_errors
from recsmith.kernels.csr import CSR
from recsmith.runtime.clock import now
from recsmith.runtime.options import require_count
from recsmith.scoring.counts import SameForAll
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.ranker import Ranker
from recsmith.scoring.scorer import EVERYTHING, Request, Scorer
from recsmith.scoring.vectors import predicts_ratings

DEFAULT_K = (10, 20)


@dataclass(frozen=True)
class Evaluation:
    """`metrics` and `per_user` are of the users who have a history.

    Those who have none get the fallback from every model, and are summed up in `cold_metrics`.
    """

    metrics: dict[str, float]
    per_user: pd.DataFrame = field(repr=False)
    cold_metrics: dict[str, float] = field(repr=False)
    users: int
    cold_users: int
    fit_seconds: float = 0.0
    rank_seconds: float = 0.0


def cutoffs(k: int | Iterable[int]) -> tuple[int, ...]:
    """One k or several, checked and in rising order."""
    given = list(k) if isinstance(k, Iterable) else [k]
    for each in given or [None]:  # type: ignore[list-item]
        require_count("k", each)
    return tuple(sorted({min(int(each), 2**31 - 1) for each in given}))


class Evaluator:
    """Judges the test users who have something left to find.

    With `max_users`, those are a fixed sample of the users with a history, which is enough for
    choosing between settings.
    """

    def __init__(self, split: Split, repeats: bool = False, max_users: int | None = None) -> None:
        self.split, self.repeats = split, repeats
        train, test = split.train, split.test
        known = split.revealed or train
        wanted = test.pairs
        if not repeats:
            wanted = wanted.without(known.pairs_in(test.users, test.items))
        warm = known.pairs_in(test.users, train.items).lengths > 0
        if not (warm & (wanted.lengths > 0)).any():
            raise DataError(
                f"Holding out {split.protocol} leaves no user with both a history and "
                f"{'an item' if repeats else 'a new item'} to find; choose another split"
                f"{'' if repeats else ', or count repeats with --repeats'}."
            )
        # IDs are in the order of their hashes, so the first few are a random sample.
        judged = np.flatnonzero((wanted.lengths > 0) & (warm | (max_users is None)))[:max_users]
        self.users: Ids = test.users.subset(judged)
        self.warm: Mask = warm[judged]
        self.relevant = wanted.lengths[judged]  # counts items that training never saw, too
        wanted = wanted.take(judged)
        self.items = train.widened(items=True, users=False).items  # a model may know only the first
        columns = self.items.locate(test.items)[wanted.indices]
        shape = len(judged), len(self.items)
        self.truth = CSR.from_pairs(
            wanted.row_numbers()[columns >= 0], columns[columns >= 0], shape
        )
        self.ranked = EVERYTHING if split.only is None else split.only.locate(self.items) >= 0
        self._views: dict[Weighting, CSR] = {}
        self._filters: dict[tuple[bool, bool], Request] = {}

    def request(self, weightings: tuple[Weighting, ...]) -> Request:
        """What a model that weighs histories in these ways is asked."""
        self._views = {
            w: self._views.get(w) or self.split.histories(self.users, w) for w in weightings
        }
        scope = weightings[0].new_items, weightings[0].new_users
        if scope not in self._filters:
            self._filters[scope] = self._unweighted(weightings[0])
        return self._filters[scope]._replace(views=tuple(self._views[w] for w in weightings))

    def can_rank(self, weighting: Weighting) -> bool:
        """False for a model that can place none of the items in question."""
        known = len(weighting.scope(self.split.train).items)
        return len(self.ranked) == 0 or bool(self.ranked[:known].any())

    def lists(
        self, ranker: Ranker, weightings: tuple[Weighting, ...], k: int, rows: Indices | None = None
    ) -> Indices:
        """For `users`, or some of them. A model that cannot rank gets the fallback: chance."""
        if not self.can_rank(weightings[0]):
            nothing = np.zeros(len(self.items), np.float32)
            ranker, weightings = Ranker(SameForAll(nothing), nothing), (Weighting(new_items=True),)
        request = self.request(weightings)
        return ranker.rank(request if rows is None else request.take(rows), k).items

    def quality(
        self, ranker: Ranker, weightings: tuple[Weighting, ...], k: int, by_ratings: bool = False
    ) -> float:
        """The one number by which settings and models are chosen: mean NDCG at k, or 1 / RMSE."""
        if by_ratings:
            return 1 / max(held_out_errors(ranker.scorer, weightings[0], self.split)["rmse"], 1e-9)
        return float(self.ndcg(ranker, weightings, k, 0, len(self.users))[self.warm].mean())

    def ndcg(
        self, ranker: Ranker, weightings: tuple[Weighting, ...], k: int, start: int, stop: int
    ) -> Doubles:
        """Of each of a range of `users`."""
        rows = np.arange(start, stop, dtype=np.int32)
        hits = self.hits(self.lists(ranker, weightings, k, rows), rows)
        return metrics.ndcg(hits, self.relevant[rows], k)

    def mean_ndcg(self, hits: Mask, k: int) -> float:
        return float(metrics.ndcg(hits, self.relevant, k)[self.warm].mean())

    def evaluate(
        self, ranker: Ranker, weightings: tuple[Weighting, ...], ks: tuple[int, ...]
    ) -> tuple[Evaluation, Indices]:
        """Also returns the lists."""
        self.request(weightings)  # is not the model's time
        started = now()
        lists = self.lists(ranker, weightings, ks[-1])
        seconds, result = now() - started, self.evaluate_lists(lists, ks)
        errors = held_out_errors(ranker.scorer, weightings[0], self.split)
        return replace(result, metrics=result.metrics | errors, rank_seconds=seconds), lists

    def evaluate_lists(self, items: Indices, ks: tuple[int, ...]) -> Evaluation:
        """Every metric at every k, of a list for each of `users`."""
        hits, warm = self.hits(items), self.warm
        train = self.split.train
        shares = np.maximum(train.widened(True, False).item_counts, 1) / len(train.users)
        among = self.ranked if len(self.ranked) else np.arange(len(shares)) < len(train.items)
        values: dict[str, Doubles] = {}
        means, cold_means = {}, {}
        for k in ks:
            for name, metric in metrics.PER_USER.items():
                per_user = values[f"{name}@{k}"] = metric(hits[:, :k], self.relevant, k)
                means[f"{name}@{k}"] = float(per_user[warm].mean())
                if not warm.all():
                    cold_means[f"{name}@{k}"] = float(per_user[~warm].mean())
            values[f"novelty@{k}"] = metrics.novelty(items[:, :k], shares)
            spread = metrics.spread(items[warm, :k], shares, among)
            means |= {f"{name}@{k}": value for name, value in spread.items()}
        rows = self.users.natural_order()
        rows = rows[warm[rows]]
        frame = pd.DataFrame(
            {name: column[rows] for name, column in values.items()},
            index=pd.Index(self.users.labels(rows), name="user"),
        )
        return Evaluation(means, frame, cold_means, len(rows), len(warm) - len(rows))

    def hits(self, items: Indices, rows: Indices | None = None) -> Mask:
        rows = np.repeat(
            np.arange(len(items), dtype=np.int32) if rows is None else rows, items.shape[1]
        )
        return (self.truth.find(rows, items.ravel()) >= 0).reshape(items.shape)

    def _unweighted(self, weighting: Weighting) -> Request:
        scope, listed = weighting.scope(self.split.train), self.split.candidates
        width, blocked = len(scope.items), self.split.dislikes(self.users, scope.items)
        if not self.repeats:
            had = self.split.histories(self.users, Weighting(new_items=weighting.new_items))
            blocked = had.union(blocked)
        candidates = None
        if listed is not None:
            candidates = listed.pairs_in(self.users, scope.items).union(self.truth.resized(width))
        return Request((), scope.users.locate(self.users), blocked, self.ranked[:width], candidates)


def held_out_errors(scorer: Scorer, weighting: Weighting, split: Split) -> dict[str, float]:
    """RMSE and MAE over all held-out ratings, low ones too; empty if there are none.

    An item that has no like in training is predicted by its mean rating there.
    """
    test = split.test.rated
    if (
        not (isinstance(scorer, Embedding) and predicts_ratings(scorer))
        or test.events.rating is None
    ):
        return {}
    histories = split.histories(test.users, weighting)
    request = Request((histories,), split.train.users.locate(test.users), histories)
    items = split.train.items.locate(test.items)[test.events.item]
    means = split.train.mean_ratings(test.items)[test.events.item]
    predicted = scorer.ratings(request, test.events.user, items, means)
    return rating_errors(predicted, np.asarray(test.events.rating))
