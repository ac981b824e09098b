"""AdamW in PyTorch's fused kernel, and a lighter rule for the rows taken from a `Table`."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from recsmith.neural.network import Network, Table

BETAS = 0.9, 0.999
EPSILON = 1e-8
# With fewer steps an epoch, the same decay would outweigh all that those steps can learn.
MIN_STEPS = 16


class Optimiser:
    """Weight decay is a rate per epoch, whatever the learning rate and the number of steps.

    Rows get RMSProp with one scale a row, so a table needs no second and third copy of itself.
    The classes of `torch.optim` lack that, and start by importing a compiler for 1.5 s.
    """

    def __init__(
        self, network: Network, learning_rate: float, weight_decay: float, steps_per_epoch: int
    ) -> None:
        self.learning_rate = learning_rate
        self.parameters = dict(network.named_parameters())
        self.decays = _decays_per_step(network, weight_decay, steps_per_epoch)
        self.tables = {
            f"{name}.weight": each
            for name, each in network.named_modules()
            if isinstance(each, Table)
        }
        self.state: dict[str, list[Tensor]] = {}
        self.steps = next(network.parameters()).new_zeros(())

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients and clear them."""
        self.steps += 1
        by_decay: dict[float, list[tuple[Tensor, ...]]] = {}
        for name, weights in self.parameters.items():
            if weights.grad is not None:
                if name not in self.state:
                    moments = torch.zeros_like(weights), torch.zeros_like(weights)
                    self.state[name] = [*moments, self.steps - 1]
                by_decay.setdefault(self.decays[name], []).append(
                    (weights, weights.grad, *self.state[name])
                )
                weights.grad = None
        for decay, group in by_decay.items():
            self._adam(group, decay)
        for name, table in self.tables.items():
            if table.taken is not None:
                self._update_rows(name, table.weight, *table.taken)
                table.taken = None

    def zero_grad(self) -> None:
        """Forget a step that was begun and not finished."""
        for weights in self.parameters.values():
            weights.grad = None
        for table in self.tables.values():
            table.taken = None

    def state_dict(self) -> dict[str, Any]:
        return {"state": self.state, "steps": self.steps}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.steps.copy_(saved["steps"])
        self.state = {
            name: [t.to(self.steps.device) for t in tensors]
            for name, tensors in saved["state"].items()
        }

    def _adam(self, group: list[tuple[Tensor, ...]], decay: float) -> None:
        weights, gradients, first, second, steps = map(list, zip(*group, strict=True))
        adamw(
            weights,
            gradients,
            first,
            second,
            [],
            steps,
            fused=True,
            lr=self.learning_rate,
            beta1=BETAS[0],
            beta2=BETAS[1],
            weight_decay=_for_adamw(decay, self.learning_rate),
            eps=EPSILON,
            amsgrad=False,
            maximize=False,
        )

    def _update_rows(self, name: str, table: Tensor, rows: Tensor, vectors: Tensor) -> None:
        if vectors.grad is None:
            return
        if name not in self.state:
            self.state[name] = [table.new_zeros(len(table)), table.new_zeros(len(table))]
        squares, last = (part.index_select(0, rows) for part in self.state[name])
        # A row makes up for the steps that it sat out, in which its gradient was zero.
        idle = self.steps - last
        energy = torch.linalg.vector_norm(vectors.grad, dim=1).square_() / table.shape[1]
        squares = squares * BETAS[1] ** idle + (1 - BETAS[1]) * energy
        if decay := self.decays[name]:
            vectors *= (-decay * idle).exp_()[:, None]
        scales = (squares / (1 - BETAS[1] ** self.steps)).sqrt_().add_(EPSILON)
        table.index_copy_(
            0, rows, vectors.addcdiv_(vectors.grad, scales[:, None], value=-self.learning_rate)
        )
        for whole, part in zip(
            self.state[name], (squares, self.steps.expand_as(last)), strict=True
        ):
            whole.index_copy_(0, rows, part)


def adamw_groups(
    network: Network, learning_rate: float, weight_decay: float, steps_per_epoch: float
) -> list[dict[str, Any]]:
    """The parameter groups with which `torch.optim.AdamW` decays weights as `Optimiser` does."""
    decays = _decays_per_step(network, weight_decay, steps_per_epoch)
    return [
        {
            "params": [each for name, each in network.named_parameters() if decays[name] == decay],
            "weight_decay": _for_adamw(decay, learning_rate),
        }
        for decay in dict.fromkeys(decays.values())
    ]


def _decays_per_step(
    network: Network, weight_decay: float, steps_per_epoch: float
) -> dict[str, float]:
    weight_decay *= min(1, steps_per_epoch / MIN_STEPS)
    return {
        name: network.decay_of(name, weight_decay) / steps_per_epoch
        for name, _ in network.named_parameters()
    }


def _for_adamw(decay: float, learning_rate: float) -> float:
    return -math.expm1(-decay) / learning_rate
