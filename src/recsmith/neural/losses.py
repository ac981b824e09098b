"""Losses over a whole row of scores, and the output layer that applies them.

Each loss is its formula, `value`, and that formula's gradient formed in place. The target is a
sparse batch, so no dense copy of it and no second matrix of scores is ever made.
"""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from recsmith.neural.batches import Batch


class Loss(ABC):
    #: Whether the scores that it trains are on a log scale.
    logits = True

    @abstractmethod
    def value(self, scores: Tensor, target: Batch) -> Tensor:
        """The sum over the rows."""

    @abstractmethod
    def gradient_(self, scores: Tensor, target: Batch) -> Tensor:
        """The gradient of `value`, written over `scores`."""


class Logistic(Loss):
    """Binary cross-entropy: softplus(s) - x s for every entry."""

    def value(self, scores: Tensor, target: Batch) -> Tensor:
        return functional.softplus(scores).sum() - _dot(scores, target)

    def gradient_(self, scores: Tensor, target: Batch) -> Tensor:
        return _subtract_(scores.sigmoid_(), target)


def output_loss(
    hidden: Tensor, table: Tensor, bias: Tensor, target: Batch, loss: Loss, measure: bool
) -> Tensor:
    """The mean loss a row of `hidden @ table.T + bias`.

    Its value costs a third of a step and training does not need it, so it is 0 unless `measure`.
    """
    result: Tensor = _Output.apply(hidden, table, bias, target, loss, measure)  # type: ignore[no-untyped-call]
    return result


class _Output(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        table: Tensor,
        bias: Tensor,
        target: Batch,
        loss: Loss,
        measure: bool,
    ) -> Tensor:
        scores = (hidden @ table.T).add_(bias)
        value = loss.value(scores, target) / len(hidden) if measure else scores.new_zeros(())
        ctx.save_for_backward(hidden, table, loss.gradient_(scores, target))
        return value

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        hidden, table, gradient = ctx.saved_tensors
        scale = outer[0] / len(hidden)
        return (
            (gradient @ table).mul_(scale),
            gradient.T @ (hidden * scale),
            gradient.sum(0).mul_(scale),
            None,
            None,
            None,
        )


def _places(scores: Tensor, target: Batch) -> Tensor:
    return target.items.add(target.rows, alpha=scores.shape[1])


def _dot(scores: Tensor, target: Batch) -> Tensor:
    return (scores.view(-1).index_select(0, _places(scores, target)) * target.values).sum()


def _subtract_(scores: Tensor, target: Batch) -> Tensor:
    scores.view(-1).index_add_(0, _places(scores, target), target.values, alpha=-1)
    return scores
