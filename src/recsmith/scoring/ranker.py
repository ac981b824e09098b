"""From a scorer to lists: the trend, the filters and the fallback, for every model alike."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recsmith.arrays import Floats, Indices, Longs, Mask
from recsmith.data.catalogue import Catalogue
from recsmith.data.ids import Ids
from recsmith.data.weighting import Weighting
from recsmith.errors import TrainingError
from recsmith.kernels.keys import NO_KEY, unpack_sorted
from recsmith.kernels.topk import Scales, top_of_listed
from recsmith.runtime.executor import SERIAL
from recsmith.runtime.memory import fits, require_memory
from recsmith.runtime.options import Run
from recsmith.runtime.threads import blas_threads
from recsmith.scoring.counts import SameForAll
from recsmith.scoring.scorer import NO_MATRIX, Changes, Request, Scorer

USERS_PER_TASK = 256
BYTES_PER_PLACE = 80  # in the lists, and in the data frame made of them


class Lists(NamedTuple):
    """A row for each user, best first. The item -1 fills the end of a short list."""

    items: Indices
    scores: Floats
    fallback: Mask


@dataclass(frozen=True, eq=False)
class Ranker:
    """A fitted model. `weighting` turns histories into the matrix that its scorer reads, and
    `popularity` ranks for those whom the scorer cannot score.
    """

    scorer: Scorer
    weighting: Weighting
    popularity: Floats
    trend: Scales | None = None

    def prepared(self, request: Request) -> Request:
        """As its scorer reads it: over the items that it knows, and with the history weighted."""
        if request.weighting is self.weighting:
            return request
        if request.n_items != len(self.popularity):
            request = request.resized(len(self.popularity))
        weighting, history = self.weighting, request.history
        bonus = weighting.bonus(history) if weighting.own_bonus else NO_MATRIX
        return Request(*request[:-3], weighting, weighting.weigh(history), bonus)

    def scores(self, request: Request) -> Floats:
        """Of every item that it knows, with the trend and with no filter."""
        return self.scorer.trended_scores(self.prepared(request), self.trend)

    def with_bonus(self, share: float, sample: Request) -> "Ranker":
        """With a bonus for own items of so many times a usual best score, whatever its units."""
        unit = replace(self.weighting, own_bonus=1.0)
        sample, ratios = self.prepared(sample), []
        for _, piece in sample.pieces(self.scorer.rows_at_once(sample.n_items)):
            scores, own = self.scorer.trended_scores(piece, None), unit.bonus(piece.history)
            largest = own.row_maxima().astype(np.float64)
            ratios += list(
                (scores.max(axis=1) - scores.mean(axis=1))[largest > 0] / largest[largest > 0]
            )
        usual = np.median([ratio for ratio in ratios if ratio > 0] or [1.0])
        return replace(self, weighting=replace(unit, own_bonus=share * float(usual)))

    def boosted(self, factors: Floats) -> "Ranker":
        """A score above 0 is multiplied by its item's factor, and one below 0 is divided by it."""
        factors = factors[: len(self.popularity)]
        above, below = self.trend or (np.float32(1), np.float32(1))
        trend = Scales(above * factors, below / factors)
        return Ranker(self.scorer, self.weighting, self.popularity * factors, trend)

    def rank(self, request: Request, k: int) -> Lists:
        request = self.prepared(request)
        fallback = ~self.scorer.can_score(request)
        if not np.count_nonzero(fallback):
            return Lists(*top(self.scorer, request, k, self.trend), fallback)
        cold, warm = (np.flatnonzero(mask).astype(np.int32) for mask in (fallback, ~fallback))
        k = _longest_list(request, k)
        keys = np.empty((len(fallback), k), np.int64)
        keys[cold] = _best(SameForAll(self.popularity), request.take(cold), k, None)
        keys[warm] = _best(self.scorer, request.take(warm), k, self.trend)
        return Lists(*unpack_sorted(keys), fallback)

    def with_items(self, table: Catalogue, new: Ids, run: Run) -> "Ranker | None":
        """New items have no buyers, and the middle trend."""
        if (scorer := self.scorer.with_items(table, new, run)) is None:
            return None
        trend = self.trend and Scales(*(np.pad(f, (0, len(new)), "median") for f in self.trend))
        return Ranker(scorer, self.weighting, np.pad(self.popularity, (0, len(new))), trend)

    def with_changes(self, changes: Changes) -> "Ranker":
        return replace(self, scorer=self.scorer.with_changes(changes))


def top(
    scorer: Scorer, request: Request, k: int, trend: Scales | None = None
) -> tuple[Indices, Floats]:
    """The best items of each row, and their scores."""
    return unpack_sorted(_best(scorer, request, _longest_list(request, k), trend))


def _longest_list(request: Request, k: int) -> int:
    most = request.n_items
    if len(request.allowed):
        most = max(1, int(np.count_nonzero(request.allowed)))
    if request.candidates is not None:
        most = min(most, int(request.candidates.lengths.max(initial=1)))
    require_room(len(request.users), k := min(k, most))
    return k


def require_room(n_lists: int, k: int) -> None:
    if not fits(size := BYTES_PER_PLACE * n_lists * k):
        job = f"Listing {k:,} items for each of {n_lists:,} users"
        require_memory(size, job, "ask for a lower k or fewer users")


def _best(scorer: Scorer, request: Request, k: int, trend: Scales | None) -> Longs:
    users = len(request.users)
    if users <= USERS_PER_TASK or not scorer.uses_threads:
        return _best_of_block((scorer, request, k, trend), 0, users)
    keys = np.empty((users, k), np.int64)

    def keep(start: int, found: Longs) -> None:
        keys[start : start + len(found)] = found

    with blas_threads(1) if scorer.uses_blas else nullcontext():
        shared = scorer, request._replace(executor=SERIAL), k, trend  # the cores are all taken
        request.executor.spread(_best_of_block, shared, users, USERS_PER_TASK, keep)
    return keys


def _best_of_block(
    shared: tuple[Scorer, Request, int, Scales | None], start: int, stop: int
) -> Longs:
    scorer, request, k, trend = shared
    block, keys = request.block(start, stop), np.empty((stop - start, k), np.int64)
    keys.fill(NO_KEY)
    if block.candidates is None:
        finite = stop == start or scorer.best(block, trend, keys)
    else:
        listed = block.open_candidates()
        scored = scorer.adjusted_pairs(block, trend, listed, scorer.score_pairs(block, listed))
        finite = top_of_listed(scored, keys)
    if not finite:
        raise not_finite()
    return keys


def not_finite() -> TrainingError:
    return TrainingError(
        "The model gave scores that are NaN or infinite; fit it again with smaller weights "
        "or stronger regularisation."
    )
