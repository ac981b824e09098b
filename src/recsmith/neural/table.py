"""A table of vectors of which a step may use, and update, only some rows."""

from typing import Literal

import torch
from torch import Tensor, nn

Axis = Literal["users", "items"]


class Table(nn.Module):
    """Use either `weight` as any other parameter, or `rows`, whose cost does not grow with it."""

    def __init__(self, start: Tensor, axis: Axis | None = None) -> None:
        super().__init__()
        self.weight, self.axis = nn.Parameter(start), axis
        self.by_rows = True  # False where another optimiser than ours needs the whole gradient
        self.taken: tuple[Tensor, Tensor] | None = None

    def rows(self, positions: Tensor | None) -> Tensor:
        """A copy of distinct rows, once a step, which the optimiser writes back. None gives all."""
        if positions is None:
            return self.weight
        if not self.by_rows:
            return self.weight.index_select(0, positions)
        vectors = self.weight.detach().index_select(0, positions)
        if torch.is_grad_enabled():
            self.taken = positions, vectors.requires_grad_()
        return vectors
