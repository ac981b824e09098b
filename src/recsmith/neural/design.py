"""The choices that make up an autoencoder. This module does not need PyTorch."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from recsmith.kernels.csr import CSR
from recsmith.scoring.encoders import Activation

LossName = Literal["mse", "bce", "multinomial"]
# Beyond this many weights, no running average of them is kept: it would double the memory.
MAX_AVERAGED_WEIGHTS = 200_000_000


@dataclass(frozen=True, kw_only=True)
class Design:
    """Architecture, noise, loss and sampling, each chosen apart from the others."""

    sizes: tuple[int, ...]
    activation: Activation = "identity"
    bias: bool = True
    tied: bool = False
    unit_length: bool = True
    user_decay: float | None = None  # with a number, each user has a vector of their own
    code: int | None = None  # the place in `sizes` of a variational layer
    beta: float = 0.0
    anneal: float = 0.0

    corruption: float = 0.0
    salt: float = 0.0

    loss: LossName = "bce"
    ratings: bool = False  # only the observed entries count
    negatives: int | None = None
    sampled: int = 0

    def training_bytes(self, x: CSR, batch_size: int, keeps_best: bool) -> float:
        tables = x.width * (self.sizes[0] + (0 if self.tied else self.sizes[-1]))
        users = 0 if self.user_decay is None else x.n_rows * self.sizes[0]
        inner = 2 * sum(a * b for a, b in pairwise(self.sizes))
        copies = 1 + keeps_best + (tables + users + inner <= MAX_AVERAGED_WEIGHTS)
        rows = min(batch_size, x.n_rows)
        columns = (
            min(x.width, 2 * rows * len(x.indices) / x.n_rows + self.sampled)
            if self.sampled
            else x.width
        )
        updated = inner + tables * columns / x.width
        return 4.0 * (copies * (tables + users + inner) + 3 * updated + 3 * rows * columns)
