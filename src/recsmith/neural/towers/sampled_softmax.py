"""The negatives that the rows of a step share, and the softmax loss over them."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsmith.kernels.csr import CSR
from recsmith.neural.batches import Batch
from recsmith.neural.config import TwoTowerConfig
from recsmith.neural.precision import fast_precision, padded_rows
from recsmith.neural.products import new_matrix
from recsmith.neural.towers.objectives import MASKED_SCORE

POPULARITY_POWER = 0.5

#: The rows and the columns of some places of a matrix.
Places = tuple[Tensor, Tensor]


class PopularitySampler(nn.Module):
    """Draws `size` items by a power of their popularity, one from each of as many equal strata.

    In-batch negatives would not do: a step of long histories has so few users that many of those
    would be a user's own later items.
    """

    bounds: Tensor
    log_draws: Tensor

    def __init__(self, x: CSR, config: TwoTowerConfig) -> None:
        super().__init__()
        self.size = config.sampled
        self.takes_all = config.loss == "softmax" or x.width <= self.size
        power = POPULARITY_POWER * (config.loss == "contrastive")  # no other loss corrects for it
        weights = torch.from_numpy(x.column_counts() + 1.0) ** power
        expected = self.size * weights / weights.sum()
        self.register_buffer("bounds", expected.cumsum(0)[:-1].float(), persistent=False)
        self.register_buffer("log_draws", expected.log().float(), persistent=False)

    def forward(self) -> tuple[Tensor, Tensor]:
        """Return distinct items, and the log of how many items of the catalogue each stands for."""
        device = self.bounds.device
        if self.takes_all:
            return torch.arange(len(self.log_draws), device=device), 0 * self.log_draws
        points = torch.arange(self.size, device=device) + torch.rand(self.size, device=device)
        drawn, counts = torch.searchsorted(self.bounds, points).unique_consecutive(  # type: ignore[no-untyped-call]
            return_counts=True
        )
        return drawn, counts.log() - self.log_draws[drawn]


def among(items: Tensor, negatives: Tensor, n_items: int) -> Places:
    """Which of `items` are among the distinct `negatives`, and where."""
    columns = negatives.new_full((n_items,), -1)
    columns[negatives] = torch.arange(len(negatives), device=negatives.device)
    columns = columns[items]
    (entries,) = torch.where(columns >= 0)
    return entries, columns[entries]


def contrastive_loss(
    users: Tensor, negatives: Tensor, closed: Places, targets: Batch, positives: Tensor
) -> Tensor:
    """As `softmax_loss`, but a target's Z has none of the other targets of its row."""
    others: Tensor = _LogSumExp.apply(users, negatives, closed)  # type: ignore[no-untyped-call]
    return functional.softplus(others.index_select(0, targets.rows) - positives) @ targets.values


def softmax_loss(
    users: Tensor, negatives: Tensor, closed: Places, targets: Batch, positives: Tensor
) -> Tensor:
    """The sum of w (log Z - s) over the targets, which have the weights w and the scores s.

    A row's Z adds up e^s over its targets, and over its products with `negatives` but for the
    `closed` places.
    """
    others: Tensor = _LogSumExp.apply(users, negatives, closed)  # type: ignore[no-untyped-call]
    positives = positives.masked_fill(targets.values == 0, MASKED_SCORE)
    largest = others.detach().scatter_reduce(0, targets.rows, positives.detach(), "amax")
    shifted = positives - largest.index_select(0, targets.rows)
    totals = (others - largest).exp().index_add(0, targets.rows, shifted.exp())
    return (totals.log().index_select(0, targets.rows) - shifted) @ targets.values


class _LogSumExp(torch.autograd.Function):
    """Of each row of `users @ items.T`, in one buffer that first holds scores and then softmax."""

    @staticmethod
    def forward(ctx: Any, users: Tensor, items: Tensor, closed: Places) -> Tensor:
        ctx.sizes, full, fast = (len(users), len(items)), users.dtype, fast_precision(users)
        users, items = padded_rows(users.to(fast)), padded_rows(items.to(fast))
        scores = torch.mm(users, items.T, out=new_matrix(len(users), len(items), users))
        scores[:, ctx.sizes[1] :] = MASKED_SCORE
        scores.view(-1).index_fill_(0, closed[1].add(closed[0], alpha=len(items)), MASKED_SCORE)
        largest = scores.amax(1).to(full)
        ctx.save_for_backward(users, items, torch.softmax(scores, 1, out=scores))
        return (largest - scores.amax(1).to(full).log())[: ctx.sizes[0]]

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor, Tensor, None]:
        (users, items, probabilities), (n_users, n_items) = ctx.saved_tensors, ctx.sizes
        weights = functional.pad(outer[0], (0, len(users) - n_users))[:, None]
        of_users = (probabilities @ items) * weights
        of_items = probabilities.T @ (users * weights).to(users.dtype)
        return of_users[:n_users], of_items[:n_items].to(weights.dtype), None
