"""The settings that the nearest-neighbour models share."""

from dataclasses import dataclass
from typing import Literal

from recsmith.kernels.rows import Rows
from recsmith.models.base import Model
from recsmith.models.settings import Range, log_range, one_of, setting
from recsmith.scoring.neighbours import Neighbours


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
    )
    discount: Literal["none", "tf-idf", "bm25"] = setting(
        "none",
        "Makes what two have in common count less the more common it is.",
        one_of("none", "tf-idf", "bm25"),
    )

    def index(self, rows: Rows, columns: Rows) -> Neighbours:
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
