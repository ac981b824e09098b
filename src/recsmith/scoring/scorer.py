"""What every fitted model comes down to: something that turns histories into scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from recsmith.arrays import Array, Floats, Indices, Longs, Mask, sigmoid
from recsmith.data.catalogue import Catalogue
from recsmith.data.history import Events, History
from recsmith.data.ids import Ids
from recsmith.data.weighting import Weighting
from recsmith.errors import TrainingError
from recsmith.kernels.csr import CSR
from recsmith.kernels.topk import Scales, rescale, top_of_dense
from recsmith.runtime.executor import SERIAL, Executor
from recsmith.runtime.options import Run

if TYPE_CHECKING:
    from recsmith.scoring.ranker import Ranker

EVERYTHING: Mask = np.empty(0, bool)
NO_MATRIX = CSR.empty(0, 0)
# Scores are ranked in pieces of about this many, while they are still in cache.
SCORES_AT_ONCE = 1 << 16

#: The scorers of other packages, by tag.
REGISTERED_SCORERS: dict[str, type["Scorer"]] = {}


class Request(NamedTuple):
    """Whom to rank for, a row each, and which items they may be given.

    `users` holds positions in the training data, or -1. `matrix` is the history under
    `weighting`, and `bonus` is added to the scores of its own items. A `Ranker` derives both.
    """

    history: History
    users: Indices
    blocked: CSR
    allowed: Mask = EVERYTHING
    candidates: CSR | None = None
    executor: Executor = SERIAL
    weighting: Weighting | None = None
    matrix: CSR = NO_MATRIX
    bonus: CSR = NO_MATRIX

    @staticmethod
    def of_matrix(x: CSR, users: Indices | None = None) -> "Request":
        """For histories that are weighted already, whose own items are blocked."""
        users = np.full(x.n_rows, -1, np.int32) if users is None else users
        history = History.of_new(Events(x.row_numbers(), x.indices, weight=x.values), x.shape)
        return Request(history, users, x, matrix=x)

    @staticmethod
    def of_items(items: Array, n_items: int, executor: Executor = SERIAL) -> "Request":
        """A history of each single item, for someone unknown."""
        return Request.of_matrix(CSR.units(items, n_items))._replace(executor=executor)

    @property
    def n_items(self) -> int:
        return self.blocked.width

    def resized(self, n_items: int) -> "Request":
        """For a model that knows only the first items."""
        return self._replace(
            history=self.history.resized(n_items),
            blocked=self.blocked.resized(n_items),
            allowed=self.allowed[:n_items],
            candidates=self.candidates and self.candidates.resized(n_items),
        )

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

    def bonus_of(self, rows: Array, items: Array) -> Floats:
        """Of each item for its row."""
        if len(self.bonus.indices) == 0:
            return np.zeros(len(rows), np.float32)
        found = self.bonus.find(rows, items)
        return np.where(found >= 0, self.bonus.values[found], np.float32(0))

    def block(self, start: int, stop: int) -> "Request":
        if stop - start == len(self.users):
            return self
        return self._part(lambda rows: rows.block(start, stop), self.users[start:stop])

    def take(self, positions: Indices) -> "Request":
        return self._part(lambda rows: rows.take(positions), self.users[positions])

    def _part(self, cut: Callable[[Any], Any], users: Indices) -> "Request":
        return Request(
            cut(self.history),
            users,
            cut(self.blocked),
            self.allowed,
            self.candidates and cut(self.candidates),
            self.executor,
            self.weighting,
            cut(self.matrix) if self.matrix.width else NO_MATRIX,
            cut(self.bonus) if self.bonus.width else NO_MATRIX,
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
    run: Run


class Scorer(ABC):
    """Turns a `Request` into a score for every item.

    It reads `request.matrix`, or `request.history` for times, repeats, baskets and dislikes. To be
    saved, a scorer of your own is a frozen dataclass of arrays, with a `tag`, and is registered.

    Example:
        >>> @rs.register
        ... @dataclass(frozen=True, eq=False)
        ... class Scaled(rs.Scorer):
        ...     tag = "acme-scaled"
        ...     factors: np.ndarray
        ...     def scores(self, request):
        ...         return request.matrix.to_dense() * self.factors
    """

    #: What a registered scorer is called in a saved model.
    tag: ClassVar[str]
    #: False where the scores say nothing about which items go together.
    relates_items: ClassVar[bool] = True
    #: True where scoring is mostly matrix products, which BLAS would spread over threads itself.
    uses_blas: ClassVar[bool] = False
    #: False where blocks of users should not be ranked side by side.
    uses_threads: ClassVar[bool] = True
    #: True where scores are on a log scale.
    logits = False

    @property
    def members(self) -> "tuple[Ranker, ...]":
        """The fitted models that it is made of."""
        return ()

    def leading_member(self) -> "Ranker | None":
        """The member that speaks for it where all items have to be scored."""
        return None

    @property
    def importances(self) -> dict[str, float]:
        """Each feature's share in its scores, if it has named features."""
        return {}

    @property
    def linear(self) -> bool:
        """Whether scores are `history @ S`, and perhaps a bias that is the same for all."""
        return False

    @abstractmethod
    def scores(self, request: Request) -> Floats:
        """A new float32 array with a score for every item, a row for each history."""

    def covers(self, n_items: int) -> bool:
        """Whether its arrays are for so many items. Kernels check no bounds."""
        return True

    def scores_of(self, request: Request, items: Indices) -> Floats:
        """Just these columns of `scores`, which are distinct."""
        pieces = request.pieces(self.rows_at_once(request.n_items))
        return np.vstack([self.scores(piece)[:, items] for _, piece in pieces])

    def score_pairs(self, request: Request, candidates: CSR) -> Floats:
        """The score of each entry of `candidates`, which has a row for each history."""
        found = [np.empty(0, np.float32)]
        plain = request._replace(bonus=NO_MATRIX)
        for rows, piece in plain.pieces(self.rows_at_once(request.n_items)):
            some = candidates.block(rows.start, rows.stop)
            found.append(self.trended_scores(piece, None)[some.row_numbers(), some.indices])
        return np.concatenate(found)

    def adjusted_pairs(
        self, request: Request, trend: Scales | None, candidates: CSR, scores: Floats
    ) -> CSR:
        """`candidates` with their `scores`, after the bonus and the trend."""
        if request.bonus.width:
            scores += request.bonus_of(candidates.row_numbers(), candidates.indices)
        if trend is not None:
            self.apply_trend(scores[None], trend.take(candidates.indices))
        return candidates.with_values(scores)

    def candidates(self, request: Request, k: int) -> CSR | None:
        """The only items that it would score for lists of k, if it does not score them all."""
        return None

    def can_score(self, request: Request) -> Mask:
        """Marks the rows that it knows enough of. The others get the fallback."""
        indptr = request.matrix.indptr
        return np.not_equal(indptr[1:], indptr[:-1])

    def with_items(self, table: Catalogue, new: Ids, run: Run) -> "Scorer | None":
        """With `new` items after the others, placed by their features. None if it cannot."""
        return None

    def with_users(self, table: Catalogue, new: Ids, run: Run) -> "Scorer | None":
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
        return sigmoid(scores) if self.logits else scores

    def trended_scores(self, request: Request, trend: Scales | None) -> Floats:
        scores = np.ascontiguousarray(self.scores(request), np.float32)
        if scores.shape != (shape := (len(request.users), request.n_items)):
            raise TrainingError(f"The scores have the shape {scores.shape}, and need {shape}.")
        if (bonus := request.bonus).width:
            scores[bonus.row_numbers(), bonus.indices] += bonus.values
        if trend is not None:
            self.apply_trend(scores, trend)
        return scores

    def best(self, request: Request, trend: Scales | None, keys: Longs) -> bool:
        """Fill `keys` with each row's best items; False if a score was not finite."""
        rows = self.rows_at_once(request.n_items)
        if len(keys) > rows:
            return all(self.best(piece, trend, keys[some]) for some, piece in request.pieces(rows))
        scores = self.trended_scores(request, trend)
        return top_of_dense(scores, 0, request.blocked, request.allowed, keys)

    def rows_at_once(self, items: int) -> int:
        return max(1, SCORES_AT_ONCE // items)

    def for_similar_items(self) -> "Scorer":
        """A scorer whose scores for a history of one item are the similarities to that item."""
        return self
