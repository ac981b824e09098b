"""Losses that compare each event's score with those of negatives, which a step's rows share."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from recsmith.neural.batches import Batch

MASKED_SCORE = -1e9


class Scores(NamedTuple):
    """The scores of a step: one for each event, and those of the negatives for each row."""

    events: Batch
    positives: Tensor
    negatives: Tensor
    owned: Tensor  # marks the places of `negatives` that are really the user's own items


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


OBJECTIVES = {"bpr": bpr, "bce": bce, "mse": mse}
