"""AdamW in PyTorch's fused kernel. Of a table with a sparse gradient, only those rows move."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

BETAS = 0.9, 0.999


class Group(NamedTuple):
    """`shrink` is the share that each update takes off the weights, whatever the learning rate."""

    parameters: list[Tensor]
    shrink: float = 0.0


class Adam:
    """`torch.optim.AdamW` takes no sparse gradient, and making one imports a compiler for 1.5 s."""

    def __init__(self, groups: Iterable[Group], learning_rate: float) -> None:
        self.groups, self.learning_rate = list(groups), learning_rate
        everything = [parameter for group in self.groups for parameter in group.parameters]
        self.moments = {p: (torch.zeros_like(p), torch.zeros_like(p)) for p in everything}
        self.steps = torch.zeros((), device=everything[0].device)

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients and clear them."""
        self.steps += 1
        for parameters, shrink in self.groups:
            dense = []
            for parameter in parameters:
                gradient, parameter.grad = parameter.grad, None
                if gradient is not None and gradient.is_sparse:
                    self._update_rows(parameter, gradient.coalesce(), shrink)
                elif gradient is not None:
                    dense.append((parameter, gradient, *self.moments[parameter]))
            if dense:
                self._update(*map(list, zip(*dense, strict=True)), shrink=shrink)

    def _update_rows(self, table: Tensor, gradient: Tensor, shrink: float) -> None:
        rows, wholes = gradient.indices()[0], (table, *self.moments[table])
        weights, first, second = parts = [whole.index_select(0, rows) for whole in wholes]
        self._update([weights], [gradient.values()], [first], [second], shrink=shrink)
        for whole, part in zip(wholes, parts, strict=True):
            whole.index_copy_(0, rows, part)

    def _update(self, *tensors: list[Tensor], shrink: float) -> None:
        weights, gradients, first, second = tensors
        torch._fused_adamw_(
            weights,
            gradients,
            first,
            second,
            [],
            [self.steps] * len(weights),
            lr=self.learning_rate,
            beta1=BETAS[0],
            beta2=BETAS[1],
            weight_decay=shrink / self.learning_rate,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
