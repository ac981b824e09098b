"""Losses over a whole row of scores, the output layer that applies them, and negative sampling.

Each loss is its formula, `value`, and that formula's gradient formed in place. The target is a
sparse batch, so no dense copy of it and no second matrix of scores is ever made. `zeros` weighs
the places outside the target, by column or place by place; None counts each once.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsmith.kernels.csr import CSR
from recsmith.neural.batches import Batch
from recsmith.neural.precision import fast_precision, padded_rows
from recsmith.neural.products import product

MASKED_LOGIT = -1e4
MIN_ROUNDED_WEIGHTS = 50_000  # a smaller output layer gains nothing from bfloat16


class Loss(ABC):
    #: Whether the scores that it trains are on a log scale.
    logits = True

    def target(self, batch: Batch) -> Batch:
        return batch

    @abstractmethod
    def start(self, shares: Tensor) -> Tensor:
        """Return the initial output bias, from the share of users who have each item."""

    @abstractmethod
    def value(self, scores: Tensor, target: Batch, zeros: Tensor | None = None) -> Tensor:
        """The sum over the rows."""

    @abstractmethod
    def gradient_(self, scores: Tensor, target: Batch, zeros: Tensor | None = None) -> Tensor:
        """The gradient of `value`. Overwrites `scores`."""


class Squared(Loss):
    """(s - x)^2 / 2 for every place."""

    logits = False

    def start(self, shares: Tensor) -> Tensor:
        return shares

    def value(self, scores: Tensor, target: Batch, zeros: Tensor | None = None) -> Tensor:
        squares = _weighed_(scores.square(), target, zeros).sum() + target.values.square().sum()
        return squares / 2 - _dot(scores, target)

    def gradient_(self, scores: Tensor, target: Batch, zeros: Tensor | None = None) -> Tensor:
        return _add_(_weighed_(scores, target, zeros), target, -target.values)


class Logistic(Loss):
    """Binary cross-entropy: softplus(s) - x s for every place."""

    def target(self, batch: Batch) -> Batch:
        return batch.with_values(batch.values.clamp_max(1))

    def start(self, shares: Tensor) -> Tensor:
        return shares.logit()

    def value(self, scores: Tensor, target: Batch, zeros: Tensor | None = None) -> Tensor:
        return _weighed_(functional.softplus(scores), target, zeros).sum() - _dot(scores, target)

    def gradient_(self, scores: Tensor, target: Batch, zeros: Tensor | None = None) -> Tensor:
        return _add_(_weighed_(scores.sigmoid_(), target, zeros), target, -target.values)


class Multinomial(Loss):
    """-sum of x log softmax(s) for every row."""

    def start(self, shares: Tensor) -> Tensor:
        return shares.log()

    def value(self, scores: Tensor, target: Batch, zeros: Tensor | None = None) -> Tensor:
        normalisers = self._shifted_(scores.clone(), target, zeros).logsumexp(1)
        return (target.row_sums(target.values) * normalisers).sum() - _dot(scores, target)

    def gradient_(self, scores: Tensor, target: Batch, zeros: Tensor | None = None) -> Tensor:
        probabilities = torch.softmax(self._shifted_(scores, target, zeros), 1, out=scores)
        return _add_(
            probabilities.mul_(target.row_sums(target.values)[:, None]), target, -target.values
        )

    def _shifted_(self, scores: Tensor, target: Batch, zeros: Tensor | None) -> Tensor:
        if zeros is None:
            return scores
        shifts = zeros.clamp_min(1e-20).log_()
        return _add_(scores.add_(shifts), target, -_own(shifts.expand_as(scores), target))


#: The losses that `output_loss` takes, by name.
LOSSES: dict[str, Loss] = {"mse": Squared(), "bce": Logistic(), "multinomial": Multinomial()}


def output_loss(
    hidden: Tensor,
    table: Tensor,
    bias: Tensor | None,
    target: Batch,
    loss: Loss,
    zeros: Tensor | None = None,
    measure: bool = True,
    void: Batch | None = None,
) -> Tensor:
    """Apply the output layer, `hidden @ table.T + bias`, and a loss in one fused step.

    Args:
        hidden: A vector for each row of the target.
        table: A vector for each item.
        bias: A number for each item, or None.
        target: The histories to reconstruct.
        loss: One of `LOSSES`.
        zeros: Weights of the places outside the target, by column or by place. None is 1.
        measure: False skips the loss's value, which takes a third of a step, and returns 0.
            The gradient is the same.
        void: Places to leave out of the loss.

    Returns:
        The loss, as the mean over the rows.

    Example:
        >>> loss = output_loss(hidden, self.outputs, None, batch, LOSSES["multinomial"])
    """
    result: Tensor = _Output.apply(
        hidden, table, bias, (loss.target(target), zeros), loss, measure, void
    )  # type: ignore[no-untyped-call]
    return result


class _Output(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        table: Tensor,
        bias: Tensor | None,
        wanted: tuple[Batch, Tensor | None],
        loss: Loss,
        measure: bool,
        void: Batch | None,
    ) -> Tensor:
        # A squared error is a small difference of scores, which bfloat16 would round away.
        pays = loss.logits and table.numel() >= MIN_ROUNDED_WEIGHTS
        full, fast = table.dtype, fast_precision(table) if pays else table.dtype
        ctx.n_items, hidden = len(table), hidden.to(fast)
        table = table if fast == full else padded_rows(table.to(fast))
        rounded = product(hidden, table.T)
        scores = rounded[:, : ctx.n_items].to(full)
        if bias is not None:
            scores += bias
        if void is not None:
            _mask_(scores, void, loss)
        value = loss.value(scores, *wanted) / len(hidden) if measure else scores.new_zeros(())
        rounded[:, : ctx.n_items] = loss.gradient_(scores, *wanted)  # no copy if they are one
        ctx.save_for_backward(hidden, table, rounded)
        return value

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        hidden, table, gradient = ctx.saved_tensors
        full, scale = outer[0].dtype, outer[0] / len(hidden)
        of_hidden = (gradient @ table).to(full).mul_(scale)
        of_table = product(gradient.T, hidden * scale)[: ctx.n_items].to(full)
        of_bias = None
        if ctx.needs_input_grad[2]:
            of_bias = gradient.sum(0, dtype=full)[: ctx.n_items].mul_(scale)
        return of_hidden, of_table, of_bias, None, None, None, None


def _mask_(scores: Tensor, void: Batch, loss: Loss) -> None:
    """Make those places add nothing to the loss. A logit need not be read for that."""
    change = MASKED_LOGIT * (void.values != 0) if loss.logits else -_own(scores, void)
    _add_(scores, void, change.to(scores.dtype))


def _own(matrix: Tensor, target: Batch) -> Tensor:
    """The matrix at each entry of the target, and 0 for those that are padding."""
    return matrix[target.rows, target.items] * (target.values != 0)


def _dot(scores: Tensor, target: Batch) -> Tensor:
    return (scores[target.rows, target.items] * target.values).sum()


def _add_(matrix: Tensor, target: Batch, values: Tensor) -> Tensor:
    matrix.view(-1).index_add_(0, target.items.add(target.rows, alpha=matrix.shape[1]), values)
    return matrix


def _weighed_(matrix: Tensor, target: Batch, zeros: Tensor | None) -> Tensor:
    """The matrix times `zeros`, except at the target's own entries."""
    if zeros is None:
        return matrix
    rest = _own(matrix, target) * (1 - _own(zeros.expand_as(matrix), target))
    return _add_(matrix.mul_(zeros), target, rest)


def sampled_zeros(target: Batch, per_event: int, columns: int) -> Tensor:
    """Sample negatives uniformly.

    Args:
        target: The histories.
        per_event: The number of draws for each entry.
        columns: The number of items to draw from.

    Returns:
        How often each item was drawn for each row, to pass as the `zeros` of `output_loss`.

    Example:
        >>> zeros = sampled_zeros(batch, 5, n_items)
    """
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

    Args:
        x: The training matrix.
        uniform: The number of random items that a step adds.

    Example:
        >>> columns, target, zeros = SampledOutput(x, 1024)(batch)
        >>> loss = output_loss(hidden, table.rows(columns), None, target, LOSSES["bce"], zeros)
    """

    shares: Tensor

    def __init__(self, x: CSR, uniform: int) -> None:
        super().__init__()
        self.uniform = uniform
        self.register_buffer(
            "shares", torch.from_numpy(x.column_counts() / x.n_rows).float(), persistent=False
        )

    def forward(self, target: Batch) -> tuple[Tensor, Batch, Tensor]:
        """Return the items to score, the target renumbered to match, and the items' weights."""
        items = len(self.shares)
        drawn = torch.randint(items, (self.uniform,), device=target.items.device)
        columns, places = torch.unique(torch.cat((target.items, drawn)), return_inverse=True)
        by_others = (len(target.users) - 1) * torch.log1p(-self.shares[columns].clamp_max(0.999))
        missed = by_others + self.uniform * math.log1p(-1 / (items + 1e-3))
        return columns, target._replace(items=places[: len(target.items)]), -1 / missed.expm1()
