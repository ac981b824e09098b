"""Losses that set each event against a pool of items, which all the rows of a step share."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsmith.kernels.csr import CSR
from recsmith.neural.batches import Batch
from recsmith.neural.buffers import new_matrix
from recsmith.neural.towers.design import TowerDesign

# Up to this many times `sampled` items, all of them are the pool.
WHOLE_POOL = 4
NEVER = -1e9


class Pool(nn.Module):
    """Uniform draws, and for the contrastive loss as many again from the step's own events."""

    log_draws: Tensor

    def __init__(self, x: CSR, design: TowerDesign) -> None:
        super().__init__()
        self.size, self.in_batch = design.sampled, design.loss == "contrastive"
        self.whole = design.loss == "softmax" or x.width <= WHOLE_POOL * design.sampled
        counts = torch.from_numpy(x.column_counts()).float()
        expected = self.size * (1 / x.width + counts / counts.sum())
        self.register_buffer("log_draws", expected.log() * (not self.whole), persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        device, items = batch.items.device, len(self.log_draws)
        if self.whole:
            return torch.arange(items, device=device)
        drawn = torch.randint(items, (self.size,), device=device)
        if not self.in_batch:
            return drawn
        return torch.cat(
            (drawn, batch.items[torch.randint(len(batch.items), (self.size,), device=device)])
        )


class Contest(NamedTuple):
    """Each event's score, and the scores of the pool for each row."""

    events: Batch
    positives: Tensor
    negatives: Tensor
    owned: Tensor  # marks the places of `negatives` that are really the user's own items
    log_draws: Tensor  # of the times that each item of the pool is expected to be in it


def contrastive(contest: Contest, per_event: int) -> Tensor:
    """-log (e^s / (e^s + sum over the pool of e^(s_j - log q_j))), less accidental hits."""
    rivals = _Rivals.apply(contest.negatives, contest.log_draws, contest.owned)  # type: ignore[no-untyped-call]
    gaps = rivals.index_select(0, contest.events.rows) - contest.positives
    return functional.softplus(gaps) @ contest.events.values


class _Rivals(torch.autograd.Function):
    """That sum's logarithm, in one buffer. Left to autograd, it takes a third of a step."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, log_draws: Tensor, owned: Tensor) -> Tensor:
        shifted = torch.sub(scores, log_draws, out=new_matrix(len(scores), len(log_draws), scores))
        largest = shifted.masked_fill_(owned, NEVER).amax(1)
        ctx.chances = torch.softmax(shifted, 1, out=shifted)
        return largest - shifted.amax(1).log()

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor, None, None]:
        return ctx.chances.mul_(outer[0][:, None]), None, None


def bpr(contest: Contest, per_event: int) -> Tensor:
    """-log sigmoid(s - s_j), as the mean over `per_event` draws. One that the user has is void."""
    rows, pool = contest.events.rows, contest.negatives.shape[1]
    drawn = torch.randint(pool, (len(rows), per_event), device=rows.device)
    scores = contest.negatives.masked_fill(contest.owned, NEVER).view(-1)
    rivals = scores.index_select(0, drawn.add_(rows[:, None], alpha=pool).view(-1)).view_as(drawn)
    return functional.softplus(rivals - contest.positives[:, None]).mean(1) @ contest.events.values


def bce(contest: Contest, per_event: int) -> Tensor:
    softplus = functional.softplus
    return _balanced(contest, softplus(-contest.positives), softplus(contest.negatives), per_event)


def mse(contest: Contest, per_event: int) -> Tensor:
    return (
        _balanced(contest, (contest.positives - 1).square(), contest.negatives.square(), per_event)
        / 2
    )


def _balanced(contest: Contest, of_events: Tensor, of_pool: Tensor, per_event: int) -> Tensor:
    """A row's negatives together weigh `per_event` times as much as its events."""
    events, others = contest.events, ~contest.owned
    means = (of_pool * others).sum(1) / others.sum(1).clamp_min(1)
    return of_events @ events.values + per_event * means @ events.row_sums(events.values)


OBJECTIVES = {"contrastive": contrastive, "bpr": bpr, "bce": bce, "mse": mse}
