"""Which zeros of a row count in the loss, and for how much. A user's own items count once."""

import math

import torch
from torch import Tensor, nn

from recsmith.kernels.csr import CSR
from recsmith.neural.batches import Batch


def sampled_zeros(target: Batch, per_event: int, columns: int) -> Tensor:
    """How often each place was drawn, in `per_event` uniform draws for each entry of a row."""
    drawn = torch.randint(columns, (per_event, len(target.rows)), device=target.rows.device)
    counts = target.values.new_zeros(len(target.users) * columns)
    present = (target.values != 0).to(counts.dtype).repeat(per_event)
    return counts.index_add_(0, drawn.add_(target.rows, alpha=columns).view(-1), present).view(
        -1, columns
    )


class SampledOutput(nn.Module):
    """Scores only a batch's own items and a uniform sample, whatever the size of the catalogue.

    Each column is weighed by the inverse of its chance to be there, so a sum over the columns is
    an unbiased estimate of the sum over all items.
    """

    shares: Tensor

    def __init__(self, x: CSR, uniform: int) -> None:
        super().__init__()
        self.uniform = uniform
        self.register_buffer(
            "shares", torch.from_numpy(x.column_counts() / x.n_rows).float(), persistent=False
        )

    def forward(self, target: Batch) -> tuple[Tensor, Batch, Tensor]:
        """The items of the columns, the target by column, and the columns' weights."""
        items = len(self.shares)
        drawn = torch.randint(items, (self.uniform,), device=target.items.device)
        columns, places = torch.unique(torch.cat((target.items, drawn)), return_inverse=True)
        by_others = (len(target.users) - 1) * torch.log1p(-self.shares[columns].clamp_max(0.999))
        missed = by_others + self.uniform * math.log1p(-1 / (items + 1e-3))
        return columns, target._replace(items=places[: len(target.items)]), -1 / missed.expm1()
