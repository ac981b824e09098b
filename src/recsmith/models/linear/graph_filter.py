"""A graph filter (GF-CF, Shen et al. 2021; BSPM, Choi et al. 2023).

    N = D_u^-1/2 X D_i^-1/2,  P = N'N with leading eigenvalues w and eigenvectors V
    scores = x D_i^-b (P + V diag(a - g w^2) V') D_i^b

a is `low_pass`, b is `item_norm` and g is `sharpening`, whose term stands in for a second hop,
-g P^2. Only P and V are fitted, so the three are tuned without fitting again.
"""

from dataclasses import dataclass

import numpy as np

from recsmith.kernels.csr import CSR
from recsmith.kernels.eigen import leading_eigenvectors
from recsmith.kernels.neighbours import Divisor, strongest
from recsmith.models.base import FitContext, Fitted, Model
from recsmith.models.settings import one_of, setting
from recsmith.runtime.memory import require_memory
from recsmith.scoring.linear import FilteredGraph
from recsmith.scoring.scorer import Scorer

MIN_DEGREE = 1e-6


@dataclass(frozen=True, kw_only=True)
class GraphFilter(Model):
    """One hop over the graph of users and items, plus its main directions. For sparse logs."""

    name = "graph-filter"

    factors: int = setting(
        512, "How many eigenvectors are kept.", one_of(32, 64, 128, 256, 512), least=1
    )
    neighbours: int = setting(1000, "How many targets each item keeps for the hop.", least=1)
    item_norm: float = setting(
        0.45,
        "Higher values weigh a history's rare items more, and favour popular ones in the list.",
        one_of(0.2, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7),
        below=2,
        after_fit=True,
    )
    low_pass: float = setting(
        0.3,
        "The weight of the main directions.",
        one_of(0, 0.01, 0.03, 0.06, 0.1, 0.2, 0.3, 0.4, 0.6, 1),
        below=100,
        after_fit=True,
    )
    sharpening: float = setting(
        0.8,
        "How much the broadest directions are held back.",
        one_of(0, 0.3, 0.6, 0.8, 1, 1.2, 1.5),
        below=100,
        after_fit=True,
    )

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        rank = min(self.factors, x.width)
        require_memory(16.0 * x.width * rank, f"Keeping {rank:,} eigenvectors", "lower factors")
        degrees, by_user = (np.maximum(d, MIN_DEGREE) for d in (x.column_sums(), x.row_sums()))
        roots, n = np.sqrt(degrees), x.scale_rows(by_user**-0.5).scale_columns(degrees**-0.5)
        # Targets are kept by what they add to a score, which is about P_ij times the root of n_j.
        divisor, none = Divisor.of(np.ones(x.width), 1 / roots), np.full(x.width, -1)
        hop = strongest(n.transposed(), n, self.neighbours, divisor, context.executor, none)
        values, vectors = leading_eigenvectors(n, rank, context.executor)
        hop = hop.scale_columns(1 / roots)
        return Fitted(FilteredGraph(hop, vectors, values, degrees, *self._filter))

    def adjusted(self, scorer: Scorer) -> Scorer:
        assert isinstance(scorer, FilteredGraph)
        return FilteredGraph(
            scorer.hop, scorer.vectors, scorer.values, scorer.degrees, *self._filter
        )

    @property
    def _filter(self) -> tuple[float, float, float]:
        return self.low_pass, self.item_norm, self.sharpening
