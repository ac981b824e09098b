"""Losses that compare each event's score with those of negatives, which a step's rows share."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsmith.kernels.csr import CSR
from recsmith.neural.batches import Batch
from recsmith.neural.config import TwoTowerConfig
from recsmith.neural.products import new_matrix

# Up to this many times `sampled` items, every item is a negative.
MAX_ITEMS_PER_SAMPLED = 4
MASKED_SCORE = -1e9


class NegativeSampler(nn.Module):
    """Draws uniform negatives, and for the contrastive loss as many in-batch negatives again."""

    log_draws: Tensor

    def __init__(self, x: CSR, config: TwoTowerConfig) -> None:
        super().__init__()
        self.size, self.in_batch = config.sampled, config.loss == "contrastive"
        self.takes_all = (
            config.loss == "softmax" or x.width <= MAX_ITEMS_PER_SAMPLED * config.sampled
        )
        counts = torch.from_numpy(x.column_counts()).float()
        expected = self.size * (1 / x.width + counts / counts.sum())
        self.register_buffer("log_draws", expected.log() * (not self.takes_all), persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        device, items = batch.items.device, len(self.log_draws)
        if self.takes_all:
            return torch.arange(items, device=device)
        drawn = torch.randint(items, (self.size,), device=device)
        if not self.in_batch:
            return drawn
        return torch.cat(
            (drawn, batch.items[torch.randint(len(batch.items), (self.size,), device=device)])
        )


class Scores(NamedTuple):
    """The scores of a step: one for each event, and those of the negatives for each row."""

    events: Batch
    positives: Tensor
    negatives: Tensor
    owned: Tensor  # marks the places of `negatives` that are really the user's own items
    log_draws: Tensor  # log q: the log of each negative's expected number of draws


def contrastive(scores: Scores, per_event: int) -> Tensor:
    """-log (e^s / (e^s + sum over the negatives of e^(s_j - log q_j))), less accidental hits."""
    negatives = _MaskedLogSumExp.apply(scores.negatives, scores.log_draws, scores.owned)  # type: ignore[no-untyped-call]
    gaps = negatives.index_select(0, scores.events.rows) - scores.positives
    return functional.softplus(gaps) @ scores.events.values


class _MaskedLogSumExp(torch.autograd.Function):
    """Computes that sum's logarithm in one buffer. Through autograd it takes a third of a step."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, log_draws: Tensor, owned: Tensor) -> Tensor:
        shifted = torch.sub(scores, log_draws, out=new_matrix(len(scores), len(log_draws), scores))
        largest = shifted.masked_fill_(owned, MASKED_SCORE).amax(1)
        ctx.probabilities = torch.softmax(shifted, 1, out=shifted)
        return largest - shifted.amax(1).log()

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor, None, None]:
        return ctx.probabilities.mul_(outer[0][:, None]), None, None


def bpr(scores: Scores, per_event: int) -> Tensor:
    """-log sigmoid(s - s_j), as the mean over `per_event` draws. Accidental hits add 0."""
    rows, width = scores.events.rows, scores.negatives.shape[1]
    drawn = torch.randint(width, (len(rows), per_event), device=rows.device)
    masked = scores.negatives.masked_fill(scores.owned, MASKED_SCORE).view(-1)
    negatives = masked.index_select(0, drawn.add_(rows[:, None], alpha=width).view(-1)).view_as(
        drawn
    )
    return functional.softplus(negatives - scores.positives[:, None]).mean(1) @ scores.events.values


def bce(scores: Scores, per_event: int) -> Tensor:
    softplus = functional.softplus
    return _balanced(scores, softplus(-scores.positives), softplus(scores.negatives), per_event)


def mse(scores: Scores, per_event: int) -> Tensor:
    return (
        _balanced(scores, (scores.positives - 1).square(), scores.negatives.square(), per_event) / 2
    )


def _balanced(scores: Scores, of_events: Tensor, of_negatives: Tensor, per_event: int) -> Tensor:
    """A row's negatives together weigh `per_event` times as much as its events."""
    events, others = scores.events, ~scores.owned
    means = (of_negatives * others).sum(1) / others.sum(1).clamp_min(1)
    return of_events @ events.values + per_event * means @ events.row_sums(events.values)


OBJECTIVES = {"contrastive": contrastive, "bpr": bpr, "bce": bce, "mse": mse}
