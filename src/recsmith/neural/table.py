"""A table of vectors of which a step may use, and update, only some rows."""

import torch
from torch import Tensor, nn


class Table(nn.Module):
    """Use either `weight` as any other parameter, or `rows`, whose cost does not grow with it."""

    def __init__(self, start: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(start)
        self.taken: tuple[Tensor, Tensor] | None = None

    def rows(self, positions: Tensor | None) -> Tensor:
        """A copy of distinct rows, once a step, which the optimiser writes back. None gives all."""
        if positions is None:
            return self.weight
        vectors = self.weight.detach().index_select(0, positions)
        if torch.is_grad_enabled():
            self.taken = positions, vectors.requires_grad_()
        return vectors
