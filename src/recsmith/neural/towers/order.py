"""A batch's events in order, and what lies before and after each."""

import torch
from torch import Tensor
from torch.nn import functional

from recsmith.neural.batches import Batch

MAX_MASKED = 300  # or a history would cost the square of its length


def in_order(batch: Batch) -> Batch:
    """Each row's entries by their values, which number them."""
    order = (batch.rows * 2**25 + batch.values.long()).argsort()
    return batch._replace(items=batch.items[order], values=torch.ones_like(batch.values))


def events_after(batch: Batch) -> Tensor:
    """For each entry, how many follow it in its row."""
    return (
        batch.offsets[1:][batch.rows] - 1 - torch.arange(len(batch.rows), device=batch.rows.device)
    )


def earlier_items(batch: Batch, events: Batch) -> Batch:
    """For each event to find, the latest items before it. A list would never hold those."""
    latest = (events_after(batch) > 0).nonzero()[:, 0]
    counts = (latest + 1 - batch.offsets[events.users]).clamp_max(MAX_MASKED)
    rows, offsets = torch.repeat_interleave(counts), functional.pad(counts.cumsum(0), (1, 0))
    places = (latest + offsets[:-1]).index_select(0, rows) - torch.arange(
        len(rows), device=rows.device
    )
    return Batch(
        events.users,
        offsets,
        rows,
        batch.items.index_select(0, places),
        events.values.index_select(0, rows),
    )


def running_profiles(past: Batch, table: Tensor) -> Tensor:
    """The profile after each event: the sum of the n vectors so far, over the root of n."""
    precision = torch.float32 if table.is_mps else torch.float64  # MPS has no float64
    totals = table.index_select(0, past.items).cumsum(0, dtype=precision)
    firsts = past.offsets[past.rows]
    sums = totals - totals.index_select(0, (firsts - 1).clamp_min(0)) * (firsts > 0)[:, None]
    counts = torch.arange(1, len(firsts) + 1, device=firsts.device) - firsts
    return sums.to(table.dtype) * counts.rsqrt()[:, None]
