"""Losses over a whole row of scores, and the output layer that applies them.

Each loss is its formula, `value`, and that formula's gradient formed in place. The target is a
sparse batch, so no dense copy of it and no second matrix of scores is ever made. `zeros` weighs
the places outside the target, by column or place by place; None counts each once.
"""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from recsmith.neural.batches import Batch
from recsmith.neural.buffers import product

NO_CHANCE = -1e4


class Loss(ABC):
    #: Whether the scores that it trains are on a log scale.
    logits = True

    def target(self, batch: Batch) -> Batch:
        return batch

    @abstractmethod
    def start(self, shares: Tensor) -> Tensor:
        """The best scores for someone unknown, from the share of users who have each item."""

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
        chances = torch.softmax(self._shifted_(scores, target, zeros), 1, out=scores)
        return _add_(chances.mul_(target.row_sums(target.values)[:, None]), target, -target.values)

    def _shifted_(self, scores: Tensor, target: Batch, zeros: Tensor | None) -> Tensor:
        if zeros is None:
            return scores
        shifts = zeros.clamp_min(1e-20).log_()
        return _add_(scores.add_(shifts), target, -_own(shifts.expand_as(scores), target))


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
    """The mean loss a row of `hidden @ table.T + bias`, leaving out the places of `void`.

    Its value costs a third of a step and training does not need it, so it is 0 unless `measure`.
    """
    result: Tensor = _Output.apply(
        hidden, table, bias, (loss.target(target), zeros), loss, measure, void
    )  # type: ignore[no-untyped-call]
    return result


def product_precision(weights: Tensor) -> torch.dtype:
    """On a GPU the output layer's products take bfloat16; the weights and the loss do not."""
    return (
        torch.bfloat16 if weights.is_cuda and torch.cuda.is_bf16_supported(False) else weights.dtype
    )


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
        full, fast = table.dtype, product_precision(table)
        hidden, table = hidden.to(fast), table.to(fast)
        scores = product(hidden, table.T).to(full)
        if bias is not None:
            scores += bias
        if void is not None:
            _void_(scores, void, loss)
        value = loss.value(scores, *wanted) / len(hidden) if measure else scores.new_zeros(())
        ctx.save_for_backward(hidden, table, loss.gradient_(scores, *wanted).to(fast))
        return value

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        hidden, table, gradient = ctx.saved_tensors
        full, scale = outer[0].dtype, outer[0] / len(hidden)
        of_hidden = (gradient @ table).to(full).mul_(scale)
        of_table = product(gradient.T, hidden * scale).to(full)
        of_bias = gradient.sum(0, dtype=full).mul_(scale) if ctx.needs_input_grad[2] else None
        return of_hidden, of_table, of_bias, None, None, None, None


def _void_(scores: Tensor, void: Batch, loss: Loss) -> None:
    """Make those places add nothing to the loss. A logit need not be read for that."""
    change = NO_CHANCE * (void.values != 0) if loss.logits else -_own(scores, void)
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
