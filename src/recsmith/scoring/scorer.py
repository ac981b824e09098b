"""What every fitted model comes down to: something that turns histories into scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple

import numpy as np

from recsmith.arrays import Array, Floats, Indices, Longs, Mask
from recsmith.data.catalogue import Catalogue
from recsmith.data.ids import Ids
from recsmith.kernels.csr import CSR
from recsmith.kernels.topk import Scales, rescale, top_of_dense
from recsmith.scoring.encoders import ACTIVATIONS

EVERYTHING: Mask = np.empty(0, bool)
# Scores are ranked in pieces of about this many, while they are still in cache.
SCORES_AT_ONCE = 1 << 16


class Request(NamedTuple):
    """Whom to rank for, a row each. `users` is a position in the training data, or -1.

    `views` holds the histories once for each way in which the model weighs them.
    """

    views: tuple[CSR, ...]
    users: Indices
    blocked: CSR
    allowed: Mask = EVERYTHING
    candidates: CSR | None = None

    @staticmethod
    def of_items(items: Array, width: int) -> "Request":
        """A history of each single item, for someone unknown."""
        units = CSR.units(items, width)
        return Request((units,), np.full(len(items), -1, np.int32), units)

    @property
    def histories(self) -> CSR:
        return self.views[0]

    def through(self, view: int) -> "Request":
        """For a model that reads this view alone, and may know fewer items."""
        width = self.views[view].width
        candidates = None if self.candidates is None else self.candidates.resized(width)
        blocked, allowed = self.blocked.resized(width), self.allowed[:width]
        return Request((self.views[view],), self.users, blocked, allowed, candidates)

    def is_open(self, rows: Indices, items: Indices) -> Mask:
        """Whether each item passes the filters of its row."""
        is_open = self.blocked.find(rows, items) < 0
        if len(self.allowed):
            is_open &= self.allowed[items]
        return (
            is_open
            if self.candidates is None
            else is_open & (self.candidates.find(rows, items) >= 0)
        )

    def open_candidates(self) -> CSR:
        listed = self.candidates
        assert listed is not None
        return listed.select(self.is_open(listed.row_numbers(), listed.indices))

    def open_counts(self) -> Longs:
        """How many items pass the filters of each row."""
        if self.candidates is not None:
            return self.open_candidates().lengths
        allowed = self.allowed if len(self.allowed) else np.ones(self.blocked.width, bool)
        return (
            np.count_nonzero(allowed) - self.blocked.select(allowed[self.blocked.indices]).lengths
        )

    def block(self, start: int, stop: int) -> "Request":
        if stop - start == len(self.users):
            return self
        return self._part(lambda rows: rows.block(start, stop), self.users[start:stop])

    def take(self, positions: Indices) -> "Request":
        return self._part(lambda rows: rows.take(positions), self.users[positions])

    def _part(self, cut: Callable[[CSR], CSR], users: Indices) -> "Request":
        candidates = None if self.candidates is None else cut(self.candidates)
        return Request(
            tuple(map(cut, self.views)), users, cut(self.blocked), self.allowed, candidates
        )

    def pieces(self, rows: int) -> Iterator[tuple[slice, "Request"]]:
        for start in range(0, len(self.users), rows):
            stop = min(start + rows, len(self.users))
            yield slice(start, stop), self.block(start, stop)


class Changes(NamedTuple):
    """`ids`, which are at `positions` among a model's items or users, have new rows in `table`."""

    role: str
    table: Catalogue
    ids: Ids
    positions: Indices
    device: str


class Scorer(ABC):
    """Subclasses are frozen dataclasses of arrays, which is all that saving needs to know."""

    #: False where the scores say nothing about which items go together.
    relates_items: ClassVar[bool] = True
    #: True where scoring is mostly matrix products, which BLAS would spread over threads itself.
    uses_blas: ClassVar[bool] = False
    #: False where blocks of users should not be ranked side by side.
    uses_threads: ClassVar[bool] = True
    #: True where scores are on a log scale.
    logits = False

    @property
    def linear(self) -> bool:
        """Whether scores are `history @ S`, and perhaps a bias that is the same for all."""
        return False

    @abstractmethod
    def scores(self, request: Request) -> Floats:
        """A new array with a score for every item, a row for each history."""

    def scores_of(self, request: Request, items: Indices) -> Floats:
        """Just these columns of `scores`, which are distinct."""
        pieces = request.pieces(self.rows_at_once(request.histories.width))
        return np.vstack([self.scores(piece)[:, items] for _, piece in pieces])

    def can_score(self, request: Request) -> Mask:
        """Marks the rows that it knows enough of. The others get the fallback."""
        indptr = request.histories.indptr
        return np.not_equal(indptr[1:], indptr[:-1])

    def with_items(self, table: Catalogue, new: Ids, device: str) -> "Scorer | None":
        """With `new` items after the others, placed by their features. None if it cannot."""
        return None

    def with_users(self, table: Catalogue, new: Ids, device: str) -> "Scorer | None":
        """The same for users."""
        return None

    def with_changes(self, changes: Changes) -> "Scorer":
        """With the new features of items or users that it has already, if it reads any."""
        return self

    def apply_trend(self, scores: Floats, trend: Scales) -> None:
        if self.logits:
            scores += np.log(trend.positive)
        else:
            rescale(scores, trend)

    def to_probabilities(self, scores: Floats) -> Floats:
        """Scores on a scale where they can be added to another model's."""
        return ACTIVATIONS["sigmoid"](scores) if self.logits else scores

    def trended_scores(self, request: Request, trend: Scales | None) -> Floats:
        scores = self.scores(request)
        if trend is not None:
            self.apply_trend(scores, trend)
        return scores

    def best(self, request: Request, trend: Scales | None, keys: Longs) -> bool:
        """Fill `keys` with each row's best items; False if a score was not finite."""
        rows = self.rows_at_once(request.histories.width)
        if len(keys) > rows:
            return all(self.best(piece, trend, keys[some]) for some, piece in request.pieces(rows))
        scores = self.trended_scores(request, trend)
        return top_of_dense(scores, 0, request.blocked, request.allowed, keys)

    def rows_at_once(self, items: int) -> int:
        return max(1, SCORES_AT_ONCE // items)

    def for_similar_items(self) -> "Scorer":
        """A scorer whose scores for a history of one item are the similarities to that item."""
        return self
