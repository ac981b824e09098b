"""Two stages: each member proposes its best items, and only those candidates are scored again."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from recsmith.arrays import Floats, Indices, Longs, Mask, lengths_of
from recsmith.data.catalogue import Catalogue
from recsmith.data.ids import Ids
from recsmith.kernels.csr import CSR
from recsmith.kernels.keys import NO_KEY, unpack_sorted
from recsmith.kernels.pairs import ranks_among
from recsmith.kernels.topk import Scales, top_of_dense, top_of_listed
from recsmith.runtime.executor import SERIAL
from recsmith.runtime.options import Run
from recsmith.runtime.threads import blas_threads
from recsmith.scoring.linear import SparseWeights
from recsmith.scoring.ranker import Ranker, not_finite
from recsmith.scoring.scorer import EVERYTHING, Changes, Request, Scorer

T = TypeVar("T")

# A member that scores every item keeps so many scores while the candidates are chosen.
SCORES_AT_ONCE, MAX_ROWS_AT_ONCE = 1 << 22, 256
N_BEST_SELLERS = 30
MIN_LENGTH = np.float32(1e-18)


class MemberScores:
    """What one member makes of a few users. Sparse weights touch only the items that they relate.

    Ranks count among its `n` best items but for `usual`, so that a call's filters change none.
    """

    def __init__(self, member: Ranker, request: Request, n: int, usual: CSR) -> None:
        self.member, self.request = member, member.prepared(request)
        self.n, self.usual = n, usual.resized(self.request.n_items)
        self.rows = (
            None if isinstance(member.scorer, SparseWeights) else member.scores(self.request)
        )

    def proposals(self, n: int) -> Indices:
        """Its best items under the request's filters, padded with -1."""
        blocked, allowed = self.request.blocked, self.request.allowed
        is_usual = n <= self.n and len(allowed) == 0 and _are_equal(blocked, self.usual)
        return (self.reference if is_usual else self._best(blocked, allowed, n))[0][:, :n]

    @cached_property
    def reference(self) -> tuple[Indices, Floats]:
        return self._best(self.usual, EVERYTHING, self.n)

    def scores(self, candidates: CSR) -> Floats:
        return self._at(candidates, as_shares=False)

    def shares(self, candidates: CSR) -> Floats:
        """Scores, or the probabilities of logits, at unit length over the whole catalogue."""
        return self._at(candidates, as_shares=True)

    def ranks(self, candidates: CSR, scores: Floats) -> Floats:
        (items, best), ranks = self.reference, np.empty_like(scores)
        ranks_among(candidates.with_values(scores), best, (items >= 0).sum(axis=1), ranks)
        return ranks

    def _at(self, candidates: CSR, as_shares: bool) -> Floats:
        scorer, width = self.member.scorer, self.request.n_items
        if candidates.width > width:  # new items, which it cannot place
            is_known, lowest = candidates.indices < width, -50 * (scorer.logits and not as_shares)
            scores = np.full(len(is_known), lowest, np.float32)
            scores[is_known] = self._at(candidates.resized(width), as_shares)
            return scores
        if isinstance(scorer, SparseWeights):
            scores, lengths = scorer.pairs_and_lengths(self.request, self.member.trend, candidates)
        else:
            assert self.rows is not None
            rows = scorer.to_probabilities(self.rows) if as_shares else self.rows
            scores = rows[candidates.row_numbers(), candidates.indices]
            lengths = lengths_of(rows) if as_shares else scores
        if as_shares:
            scores /= np.repeat(np.maximum(lengths, MIN_LENGTH), candidates.lengths)
        return scores

    def _best(self, blocked: CSR, allowed: Mask, n: int) -> tuple[Indices, Floats]:
        keys = np.full((blocked.n_rows, min(n, blocked.width)), NO_KEY)
        if self.rows is None:
            request = self.request._replace(blocked=blocked, allowed=allowed)
            finite = self.member.scorer.best(request, self.member.trend, keys)
        else:
            closed = blocked.row_numbers(), blocked.indices
            kept = self.rows[closed]
            finite = top_of_dense(self.rows, 0, blocked, allowed, keys)
            self.rows[closed] = kept
        if not finite:
            raise not_finite()
        return unpack_sorted(keys)


def _are_equal(one: CSR, other: CSR) -> bool:
    return np.array_equal(one.indptr, other.indptr) and np.array_equal(one.indices, other.indices)


@dataclass(frozen=True, eq=False)
class SecondStage(Scorer):
    """Each of `rankers` proposes `n_candidates` items, under the request's filters. The user's
    own items and the best sellers join them. `repeats` says whether it was fitted for own items.
    """

    rankers: tuple[Ranker, ...]
    _: KW_ONLY
    n_candidates: int = 100
    repeats: bool = False
    uses_blas = True
    relates_items = False

    @abstractmethod
    def rescore(self, request: Request, members: Sequence[MemberScores], candidates: CSR) -> Floats:
        """The score of each entry of `candidates`."""

    @property
    def members(self) -> tuple[Ranker, ...]:
        return self.rankers

    def retrieve(self, request: Request, n: int) -> tuple[list[MemberScores], CSR]:
        """For a few users: the members' scores, and the candidates if each proposes `n`."""
        members = self._score_members(request)
        if request.candidates is not None:
            return members, request.open_candidates()
        best_sellers = np.tile(self._best_sellers, (len(request.users), 1))
        items = np.sort(np.hstack([*(each.proposals(n) for each in members), best_sellers]), axis=1)
        is_new = np.diff(items, axis=1, prepend=-1) > 0
        listed = CSR.from_lengths(
            is_new.sum(axis=1), items[is_new], is_new[is_new], request.n_items
        )
        listed = listed.union(request.history.matrix())
        return members, listed.select(request.is_open(listed.row_numbers(), listed.indices))

    def map_candidates(
        self, work: Callable[[int, Request, list[MemberScores], CSR], T], request: Request, n: int
    ) -> list[T]:
        """`work(first row, request, *retrieve(request, n))` for a few users at a time."""
        serial = request._replace(executor=SERIAL)

        def of_block(start: int, stop: int) -> T:
            piece = serial.block(start, stop)
            return work(start, piece, *self.retrieve(piece, n))

        with blas_threads(1):
            return request.executor.map(of_block, len(request.users), self._n_rows(request))

    def candidates(self, request: Request, k: int) -> CSR | None:
        found = self.map_candidates(lambda *each: each[-1], request, max(k, self.n_candidates))
        return CSR.stacked(found)

    def best(self, request: Request, trend: Scales | None, keys: Longs) -> bool:
        for rows, piece in request.pieces(self._n_rows(request)):
            members, listed = self.retrieve(piece, max(keys.shape[1], self.n_candidates))
            scores = self.rescore(piece, members, listed)
            if not top_of_listed(self.adjusted_pairs(piece, trend, listed, scores), keys[rows]):
                return False
        return True

    def score_pairs(self, request: Request, candidates: CSR) -> Floats:
        found = [
            self.rescore(piece, self._score_members(piece), candidates.block(rows.start, rows.stop))
            for rows, piece in request.pieces(self._n_rows(request))
        ]
        return np.concatenate([np.empty(0, np.float32), *found])

    def scores_of(self, request: Request, items: Indices) -> Floats:
        n_rows = len(request.users)
        columns = np.tile(items, n_rows)
        listed = CSR.from_lengths(np.full(n_rows, len(items)), columns, columns, request.n_items)
        return self.score_pairs(request, listed).reshape(n_rows, len(items))

    def scores(self, request: Request) -> Floats:
        return self.scores_of(request, np.arange(request.n_items, dtype=np.int32))

    def with_items(self, table: Catalogue, new: Ids, run: Run) -> Self | None:
        grown = [member.with_items(table, new, run) for member in self.members]
        members = tuple(a or b for a, b in zip(grown, self.members, strict=True))
        return replace(self, rankers=members) if any(grown) else None

    def with_changes(self, changes: Changes) -> Self:
        return replace(self, rankers=tuple(each.with_changes(changes) for each in self.members))

    def for_similar_items(self) -> Scorer:
        member = self.leading_member()
        return self if member is None else member.scorer.for_similar_items()

    def leading_member(self) -> Ranker | None:
        """The first in `_by_say` that relates all items."""
        widest = max(len(member.popularity) for member in self.members)
        able = (m for m in self._by_say() if m.scorer.relates_items and len(m.popularity) == widest)
        return next(able, None)

    def _by_say(self) -> Sequence[Ranker]:
        return self.members

    def _score_members(self, request: Request) -> list[MemberScores]:
        usual = CSR.empty(*request.blocked.shape) if self.repeats else request.history.pairs()
        return [MemberScores(each, request, self.n_candidates, usual) for each in self.members]

    def _n_rows(self, request: Request) -> int:
        is_sparse = all(isinstance(member.scorer, SparseWeights) for member in self.members)
        rows = MAX_ROWS_AT_ONCE if is_sparse else SCORES_AT_ONCE // request.n_items
        return min(max(1, rows), MAX_ROWS_AT_ONCE)

    @cached_property
    def _best_sellers(self) -> Indices:
        order = np.argsort(-self.members[0].popularity, kind="stable")
        return order[:N_BEST_SELLERS].astype(np.int32)
