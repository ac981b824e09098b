"""Scoring and top-k in PyTorch, for a model that lies on a GPU. Only the lists come back."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from recsmith.arrays import Array, Floats, Longs
from recsmith.kernels.keys import NO_KEY
from recsmith.scoring.linear import DenseWeights
from recsmith.scoring.scorer import Request, Scorer

SCORES_AT_ONCE = 1 << 25


@dataclass(frozen=True, eq=False)
class OnDevice(Scorer):
    """`score` gives a new tensor of scores, and `on_host` the same model for saving."""

    score: Callable[[Request], Tensor]
    on_host: Callable[[], Scorer]
    logits: bool = False

    @staticmethod
    def of_weights(weights: Tensor) -> "OnDevice":
        def score(request: Request) -> Tensor:
            offsets, items, values = (_beside(weights, part) for part in request.histories[:3])
            return functional.embedding_bag(
                items.long(),
                weights,
                offsets,
                mode="sum",
                per_sample_weights=values,
                include_last_offset=True,
            )

        return OnDevice(score, lambda: DenseWeights(weights.cpu().numpy()))

    def portable(self) -> Scorer:
        return self.on_host()

    def scores(self, request: Request) -> Floats:
        return self.score(request).cpu().numpy()

    def rows_at_once(self, items: int) -> int:
        return max(1, SCORES_AT_ONCE // items)

    def best(self, request: Request, trend: Floats | None, keys: Longs) -> bool:
        for rows, piece in request.pieces(self.rows_at_once(request.histories.width)):
            scores = self.score(piece)
            if trend is not None:
                factors = _beside(scores, trend)
                scores = scores.add_(factors.log()) if self.logits else scores.mul_(factors)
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
