"""Items that have no events, placed under any model through the items most like them in content."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recsmith.arrays import Floats, Mask
from recsmith.data.ids import Ids
from recsmith.kernels.csr import CSR
from recsmith.kernels.products import times_dense
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.ranker import Ranker
from recsmith.scoring.scorer import Request, Scorer


class NewItems(NamedTuple):
    """They come after a model's own items. `nearest` has a row over those for each of `ids`,
    which sums to 1, or is empty if nothing is like it.
    """

    ids: Ids
    nearest: CSR

    def spread(self, matrix: CSR) -> CSR:
        """Over the model's own items, with each new item replaced by its nearest."""
        n_known = self.nearest.width
        new = matrix.select(matrix.indices >= n_known)
        new = new._replace(indices=new.indices - np.int32(n_known))
        return matrix.resized(n_known).union(new.times(self.nearest), add=True)

    def means(self, scores: Floats) -> Floats:
        """From rows of scores for the model's own items, those for the new ones."""
        found = times_dense(self.nearest, np.ascontiguousarray(scores.T)).T
        return np.where(self.nearest.lengths > 0, found, np.float32(-np.inf))

    def ranker(self, known: Ranker) -> Ranker:
        """One that lists the new items alone."""
        popularity = np.append(known.popularity, self.means(known.popularity[None]))
        return Ranker(ThroughNearest(known, self), known.weighting, popularity)


@dataclass(frozen=True, eq=False)
class ThroughNearest(Scorer):
    """A new item's score is the mean of those of its nearest items. Others get -inf."""

    known: Ranker
    new: NewItems

    @property
    def logits(self) -> bool:  # type: ignore[override]
        return self._scorer.logits

    def scores(self, request: Request) -> Floats:
        n_known, scorer = self.new.nearest.width, self._scorer
        scores = np.full((len(request.users), request.n_items), -np.inf, np.float32)
        request = self._source.prepared(request._replace(weighting=None))
        if self._vectors is None:
            scores[:, n_known:] = self.new.means(scorer.scores(request))
        else:
            assert isinstance(scorer, Embedding)
            vectors, bias = self._vectors
            scores[:, n_known:] = scorer.encoder.encode(request) @ vectors.T + bias
        return scores

    def can_score(self, request: Request) -> Mask:
        known = request.matrix.resized(self.new.nearest.width)
        return self._scorer.can_score(request._replace(matrix=known))

    @cached_property
    def _source(self) -> Ranker:
        """A second stage would take too long over every item, so a member speaks for it."""
        return self.known.scorer.leading_member() or self.known

    @property
    def _scorer(self) -> Scorer:
        return self._source.scorer

    @cached_property
    def _vectors(self) -> tuple[Floats, Floats] | None:
        """The mean of products is the product with the mean, which spares scoring all items."""
        if not isinstance(scorer := self._scorer, Embedding):
            return None
        bias = (
            np.zeros(len(scorer.item_vectors), np.float32) if scorer.bias is None else scorer.bias
        )
        return times_dense(self.new.nearest, scorer.item_vectors), self.new.means(bias[None])


@dataclass(frozen=True, eq=False)
class SimilarWithNew(Scorer):
    """The similarities of `known`, with those of the new items after them.

    An item is as like itself as it is like any other, and a new one stands for its nearest.
    """

    known: Scorer
    new: NewItems

    def scores(self, request: Request) -> Floats:
        own = self.new.spread(request.matrix)
        scores = self.known.scores(request._replace(matrix=own))
        cells, best = (own.row_numbers(), own.indices), scores.max(axis=1)
        closeness = own.scale_rows(np.where(best > 0, best, 1) / own.row_maxima().clip(1e-30))
        scores[cells] = np.maximum(scores[cells], closeness.values)
        return np.hstack((scores, self.new.means(scores)))
