"""Nearest neighbours: of items by their users or their features, and of users by their items."""

from dataclasses import dataclass
from typing import Literal

from recsmith.data.catalogue import has_features
from recsmith.data.split import Split
from recsmith.data.weighting import Weighting
from recsmith.errors import DataError
from recsmith.features.table import Features
from recsmith.kernels.csr import CSR
from recsmith.models.base import FitContext, Fitted, Model
from recsmith.models.settings import Range, log_range, one_of, setting
from recsmith.scoring.content import ContentNeighbours
from recsmith.scoring.linear import SparseWeights
from recsmith.scoring.neighbours import Neighbours, ThroughNeighbours


@dataclass(frozen=True, kw_only=True)
class NeighbourModel(Model):
    neighbours: int = setting(
        100, "How many of the most similar are kept.", log_range(5, 1000), least=1
    )
    similarity: Literal["cosine", "jaccard"] = setting(
        "cosine", "How overlap is measured.", one_of("cosine", "jaccard")
    )
    asymmetry: float = setting(
        0.5,
        "The power of the neighbour's size in the cosine: 0.5 is symmetric, less "
        "favours large ones.",
        Range(0.1, 0.9, step=0.05),
        below=1.5,
    )
    shrink: float = setting(
        0.0,
        "Added to the divisor, so that small overlaps count less.",
        one_of(0, 1, 3, 10, 30, 100, 300),
        penalty=True,
    )
    discount: Literal["none", "tf-idf", "bm25"] = setting(
        "none",
        "Makes what two have in common count less the more common it is.",
        one_of("none", "tf-idf", "bm25"),
    )

    def index(self, rows: CSR, columns: CSR) -> Neighbours:
        """`columns` is `rows` transposed."""
        return Neighbours.among(
            rows,
            columns,
            self.neighbours,
            self.discount,
            jaccard=self.similarity == "jaccard",
            asymmetry=self.asymmetry,
            shrink=self.shrink,
        )


@dataclass(frozen=True, kw_only=True)
class ItemKNN(NeighbourModel):
    """Each item of a history votes for the items whose users overlap most with its own."""

    name = "item-knn"

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        items = x.transposed()
        return Fitted(SparseWeights(self.index(items, x).nearest(items, context.executor)))


@dataclass(frozen=True, kw_only=True)
class UserKNN(NeighbourModel):
    """The users whose histories overlap most with this one vote for their items."""

    name = "user-knn"

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        return Fitted(ThroughNeighbours(x, self.index(x, x.transposed())))


@dataclass(frozen=True, kw_only=True)
class ContentKNN(Model):
    """Each item of a history votes for those with the most alike features. Needs --items."""

    name = "content-knn"

    neighbours: int = setting(
        200, "How many of the most similar are kept.", log_range(10, 1000), least=1
    )

    @classmethod
    def suits(cls, split: Split, repeats: bool) -> bool:
        return has_features(split.train.catalogue)

    @property
    def weighting(self) -> Weighting:
        return Weighting(self.half_life, new_items=True)

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        table, items = context.data.catalogue, self.weighting.scope(context.data).items
        run = context.run
        features = context.cached("terms", None, lambda: Features.learn(table, items, "item", run))
        encoded = context.cached("content", None, lambda: features.encode(table, items, run))
        if not encoded.known.any():
            raise DataError("No two items have a feature in common; give --items more columns.")
        return Fitted(ContentNeighbours.of(features, encoded, self.neighbours, context.executor))
