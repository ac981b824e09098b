"""Scoring and top-k in PyTorch, for a network that lies on a GPU. Only the lists come back."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from recsmith.arrays import Array, Floats, Longs
from recsmith.kernels.keys import NO_KEY
from recsmith.kernels.topk import Scales
from recsmith.scoring.scorer import Request, Scorer

SCORES_AT_ONCE = 1 << 25


@dataclass(frozen=True, eq=False)
class OnDevice(Scorer):
    """`score` gives a new tensor of scores. It serves validation between epochs, and no more."""

    score: Callable[[Request], Tensor]
    logits: bool = False
    uses_threads = False  # each would take its own memory on the one device

    def scores(self, request: Request) -> Floats:
        return self.score(request).float().cpu().numpy()

    def rows_at_once(self, items: int) -> int:
        return max(1, SCORES_AT_ONCE // items)

    def best(self, request: Request, trend: Scales | None, keys: Longs) -> bool:
        for rows, piece in request.pieces(self.rows_at_once(request.n_items)):
            scores = self.score(piece).float()  # under mixed precision, they have 16 bits
            if trend is not None:
                above, below = (_beside(scores, factors) for factors in trend)
                scores = (
                    scores + above.log() if self.logits else scores * above.where(scores > 0, below)
                )
            if not scores.isfinite().all():
                return False
            packed = _pack(scores)
            closed = piece.blocked.row_numbers(), piece.blocked.indices
            packed[tuple(_beside(packed, part).long() for part in closed)] = NO_KEY
            if len(piece.allowed):
                packed.masked_fill_(~_beside(packed, piece.allowed), NO_KEY)
            keys[rows] = packed.topk(keys.shape[1], sorted=False).values.cpu().numpy()
        return True


def _pack(scores: Tensor) -> Tensor:
    """As `kernels.keys.pack`, so that ties fall as they do on the host."""
    bits = (scores + 0.0).view(torch.int32)
    ordered = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).long()
    return (ordered << 32) | (0x7FFFFFFF - torch.arange(scores.shape[1], device=scores.device))


def _beside(tensor: Tensor, array: Array) -> Tensor:
    return torch.from_numpy(array).to(tensor.device)
