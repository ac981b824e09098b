"""PureSVD (Cremonesi et al. 2010): scores = x V V', with V the top right singular vectors of X."""

from dataclasses import dataclass

import numpy as np

from recsmith.arrays import Array
from recsmith.kernels.csr import CSR
from recsmith.models.base import FitContext, Fitted, Model
from recsmith.models.settings import log_range, setting
from recsmith.runtime.memory import require_memory
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.encoders import Layer, Layers

TOLERANCE = 1e-6


@dataclass(frozen=True, kw_only=True)
class PureSVD(Model):
    """A history projected onto the main directions of the log. Quick, with one setting."""

    name = "pure-svd"

    factors: int = setting(32, "How many directions are kept.", log_range(4, 256), least=1)

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        from scipy.sparse.linalg import LinearOperator, eigsh

        side = min(x.shape)
        factors = min(self.factors, side)
        require_memory(
            8.0 * factors * (3 * side + 2 * x.width),
            f"PureSVD with {factors:,} factors",
            "use fewer",
        )
        # The eigenvectors of the smaller Gram matrix give those of the other.
        tall = x.to_scipy().astype(np.float64)
        tall = tall if side == x.width else tall.T.tocsr()

        def gram_times(vector: Array) -> Array:
            context.executor.check_time()
            return np.asarray(tall.T @ (tall @ vector))

        if side <= max(256, 3 * factors):
            values, vectors = np.linalg.eigh((tall.T @ tall).toarray())
        else:
            start = np.random.default_rng(context.run.seed).random(side)
            gram = LinearOperator((side, side), gram_times, dtype=np.float64)
            values, vectors = eigsh(gram, factors, v0=start, tol=TOLERANCE, rng=context.run.seed)
        kept = np.argsort(-values)[: min(factors, np.count_nonzero(values > 1e-10 * values.max()))]
        vectors = (
            vectors[:, kept]
            if side == x.width
            else tall @ (vectors[:, kept] / np.sqrt(values[kept]))
        )
        items = np.ascontiguousarray(vectors, np.float32)
        return Fitted(Embedding(Layers((Layer(items),)), items))
