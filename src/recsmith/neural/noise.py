"""What happens to a history before a network sees it. All of it works on the entries alone."""

import torch
from torch import Tensor

from recsmith.neural.batches import Batch


def unit_length(batch: Batch) -> Batch:
    norms = batch.row_sums(batch.values.square()).sqrt_().clamp_min_(1e-30)
    return batch.with_values(batch.values / norms.index_select(0, batch.rows))


def drop(batch: Batch, share: float) -> Batch:
    """Drop each entry with probability `share`, and scale the rest to keep the expected row."""
    if share == 0:
        return batch
    kept = torch.rand_like(batch.values).ge_(share)
    return batch.with_values(kept.mul_(batch.values).div_(1 - share))


def salt(batch: Batch, rate: float, items: int) -> Batch:
    """Beside each entry, add a random item with probability `rate`, at that entry's value."""
    if rate == 0:
        return batch
    added = torch.rand_like(batch.values).lt_(rate).mul_(batch.values)
    return Batch(
        batch.users,
        2 * batch.offsets,
        _alternate(batch.rows, batch.rows),
        _alternate(batch.items, torch.randint_like(batch.items, items)),
        _alternate(batch.values, added),
    )


def _alternate(first: Tensor, second: Tensor) -> Tensor:
    return torch.stack((first, second), 1).view(-1)
