"""A trained two-tower model. A tower sums a vector from each input, before any layers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from recsmith.arrays import Array, Floats, Indices, Mask, at_unit_length
from recsmith.data.catalogue import Catalogue
from recsmith.data.ids import Ids
from recsmith.features.table import Encoded, Features
from recsmith.kernels.csr import CSR
from recsmith.kernels.products import times_dense
from recsmith.runtime.options import Run, log
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.encoders import Encoder, Layer, through
from recsmith.scoring.scorer import Changes, Request


@dataclass(frozen=True, eq=False)
class FeatureInput:
    features: Features
    sparse: Floats
    dense: Floats

    def vectors(self, encoded: Encoded) -> Floats:
        return np.asarray(times_dense(encoded.sparse, self.sparse) + encoded.dense @ self.dense)


@dataclass(frozen=True, eq=False)
class Tower:
    """With `length`, its vectors are scaled to that.

    `learnt` is what the other inputs add to the features, for when those change.
    """

    by_features: FeatureInput | None
    layers: tuple[Layer, ...]
    length: float | None
    learnt: Floats | None = None

    def finish(self, sums: Floats) -> Floats:
        vectors = through(self.layers, sums)
        return vectors if self.length is None else np.float32(self.length) * at_unit_length(vectors)


def latest_of_each(histories: CSR) -> CSR:
    """Of numbered events: an item had twice stands where it was had last."""
    indptr, items, numbers, width = histories
    return CSR(indptr.copy(), items.copy(), numbers.copy(), width).merge_repeats(add=False)


class SequenceReader(ABC):
    @abstractmethod
    def last_states(self, histories: CSR, table: Floats, threads: int) -> Floats:
        """A vector for each history, whose values number its baskets. An empty one gets zeros."""


@dataclass(frozen=True, eq=False)
class UserTower(Encoder):
    """`own` sums each user's ID and features, and `knows` marks those who have either.

    `table` has a row for each item that a history can tell of.
    """

    tower: Tower
    own: Floats | None = None
    knows: Mask | None = None
    table: Floats | None = None
    profile: bool = False
    sequence: SequenceReader | None = None
    repeats: bool = False  # whether a sequence has an item as often as the user had it

    def encode(self, request: Request) -> Floats:
        parts, histories, users = [], request.matrix, request.users
        if self.own is not None:
            parts.append(self.own[users] * (users >= 0)[:, None])
        if self.table is not None:
            histories = histories.resized(len(self.table))
            if self.sequence is not None:
                histories = histories if self.repeats else latest_of_each(histories)
                parts.append(
                    self.sequence.last_states(histories, self.table, request.executor.threads)
                )
                histories = histories.with_values(np.ones(len(histories.values)))
            if self.profile:
                parts.append(times_dense(histories.at_unit_length(), self.table))
        return self.tower.finish(sum(parts[1:], parts[0]))


@dataclass(frozen=True, eq=False, kw_only=True)
class TwoTowers(Embedding):
    encoder: UserTower
    item_tower: Tower

    def can_score(self, request: Request) -> Mask:
        tower, users = self.encoder, request.users
        placed = np.zeros(len(users), bool)
        if tower.table is not None:
            placed |= request.matrix.resized(len(tower.table)).lengths > 0
        if tower.knows is not None:
            placed |= tower.knows[users] & (users >= 0)
        return placed

    def with_items(self, table: Catalogue, new: Ids, run: Run) -> "TwoTowers | None":
        if (given := self.item_tower.by_features) is None:
            return None
        added = self.item_tower.finish(given.vectors(given.features.encode(table, new, run)))
        return self._with_item_vectors(np.vstack((self.item_vectors, added)))

    def with_users(self, table: Catalogue, new: Ids, run: Run) -> "TwoTowers | None":
        tower = self.encoder
        if (given := tower.tower.by_features) is None or tower.own is None or tower.knows is None:
            return None
        encoded = given.features.encode(table, new, run)
        own = np.vstack((tower.own, given.vectors(encoded)))
        knows = np.append(tower.knows, encoded.known)
        return replace(self, encoder=replace(tower, own=own, knows=knows))

    def with_changes(self, changes: Changes) -> "TwoTowers":
        tower = self.item_tower if changes.role == "item" else self.encoder.tower
        if (given := tower.by_features) is None:
            return self
        if tower.learnt is None:
            log.warning(
                "The changed rows count in filters, but not yet in scores: this model was saved "
                "without what they need. An update with new events, or a fit, takes them in."
            )
            return self
        encoded = given.features.encode(changes.table, changes.ids, changes.run)
        sums, at = given.vectors(encoded), changes.positions
        sums[at < len(tower.learnt)] += tower.learnt[at[at < len(tower.learnt)]]
        if changes.role == "item":
            return self._with_item_vectors(_with_rows(self.item_vectors, at, tower.finish(sums)))
        users = self.encoder
        assert users.own is not None and users.knows is not None
        own, knows = (
            _with_rows(users.own, at, sums),
            _with_rows(users.knows, at, np.asarray(sums.any(axis=1))),
        )
        return replace(self, encoder=replace(users, own=own, knows=knows))

    def _with_item_vectors(self, vectors: Floats) -> "TwoTowers":
        tied = self.encoder.table is self.item_vectors
        encoder = replace(self.encoder, table=vectors) if tied else self.encoder
        return replace(self, encoder=encoder, item_vectors=vectors)


def _with_rows(array: Array, positions: Indices, rows: Array) -> Array:
    changed = array.copy()
    changed[positions] = rows
    return changed
