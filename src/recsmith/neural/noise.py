"""What happens to a history before a network sees it. All of it works on the entries alone."""

import torch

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
