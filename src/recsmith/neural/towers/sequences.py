"""Reading a history in order: causal self-attention (SASRec, Kang and McAuley 2018), GRU or LSTM.

Events stay one flat list, and are padded only for the step that looks along a window.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsmith.neural.batches import Batch
from recsmith.neural.config import SequenceConfig

ROTARY_BASE = 1000.0
SHORT, SIZE_RATIO = 8, 3
MAX_MASKED = 300  # without a limit, masking a history would cost the square of its length


class Windows(NamedTuple):
    """Histories cut into windows, starting from the end so that the latest window is full.

    Windows of similar length are padded together, so a few long ones do not slow the short ones.
    """

    places: Tensor  # of each event, within its window
    groups: list[Tensor]  # the event at each place of each window; past the end, any event
    slots: Tensor  # of each event, among all the places of all the groups
    longest: int

    @staticmethod
    def of(batch: Batch, length: int) -> "Windows":
        entries = torch.arange(len(batch.rows), device=batch.rows.device)
        starts = (entries == batch.offsets[batch.rows]) | ((events_after(batch) + 1) % length == 0)
        windows, firsts = starts.cumsum(0) - 1, entries[starts]
        lengths, places = windows.bincount(), entries - firsts[windows]
        sizes = ((lengths.max() / lengths.clamp_min(SHORT)).log() / math.log(SIZE_RATIO)).long()
        groups, first_slots, taken = [], torch.empty_like(firsts), 0
        for size in sizes.unique():  # type: ignore[no-untyped-call]
            (members,) = torch.where(sizes == size)
            group = firsts[members, None] + entries[: int(lengths[members].max())]
            first_slots[members] = taken + group.shape[1] * entries[: len(members)]
            groups.append(group.clamp_max_(len(entries) - 1))
            taken += group.numel()
        return Windows(places, groups, first_slots[windows] + places, int(lengths.max()))

    def along(self, read: Callable[[Tensor], Tensor], flat: Tensor) -> Tensor:
        """Apply `read`, a causal function of padded windows, to a flat list of events."""
        padded = (
            flat.index_select(0, g.view(-1)).view(*g.shape, *flat.shape[1:]) for g in self.groups
        )
        return torch.cat([read(each).flatten(0, 1) for each in padded]).index_select(0, self.slots)


class SequenceEncoder(nn.Module):
    """A state for each event, from it and those before it in its window."""

    def __init__(self, config: SequenceConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.before, self.after = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(config.dropout)
        block = _Attention if config.kind == "attention" else _Recurrence
        self.blocks = nn.ModuleList(block(config) for _ in range(config.layers))

    def forward(self, batch: Batch, table: Tensor) -> Tensor:
        """`batch` is in order, and its items are rows of `table`."""
        states = table.index_select(0, batch.items)
        if len(states) == 0:
            return states
        windows, states = Windows.of(batch, self.config.length), self.dropout(self.before(states))
        for block in self.blocks:
            states = block(states, windows)
        result: Tensor = self.after(states)
        return result

    def last_states(self, batch: Batch, table: Tensor) -> Tensor:
        """The state after each row's last event, or zeros. Values number the events."""
        batch = in_order(batch)
        batch = batch.select(events_after(batch) < self.config.length)
        last = events_after(batch) == 0
        zeros = table.new_zeros(len(batch.users), table.shape[1])
        return zeros.index_copy_(0, batch.rows[last], self(batch, table)[last])


class _Attention(nn.Module):
    """Positions are rotary (Su et al. 2021): only distance counts, which is learnt much sooner."""

    def __init__(self, config: SequenceConfig) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out_proj = nn.Sequential(nn.Linear(width, width), nn.Dropout(config.dropout))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, width),
            nn.Dropout(config.dropout),
        )

    def forward(self, states: Tensor, windows: Windows) -> Tensor:
        # There are no complex numbers in bfloat16.
        parts = self.qkv(states).to(states.dtype).view(len(states), 3, self.heads, -1, 2)
        rotated = torch.view_as_real(
            torch.view_as_complex(parts) * _rotations(windows, parts.shape[3])
        )
        states = states + self.out_proj(windows.along(_attend, rotated.flatten(3)))
        result: Tensor = states + self.feed_forward(states)
        return result


def _attend(parts: Tensor) -> Tensor:
    query, key, value = parts.permute(2, 0, 3, 1, 4).unbind()
    seen = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
    return seen.transpose(1, 2).flatten(2)


def _rotations(windows: Windows, pairs: int) -> Tensor:
    """Return unit complex numbers that rotate each query and key by its position in the window."""
    device = windows.places.device
    frequencies = ROTARY_BASE ** -(torch.arange(pairs, device=device) / pairs)
    by_part = torch.tensor([1.0, 1.0, 0.0], device=device)[:, None, None] * frequencies
    angles = torch.arange(windows.longest, device=device)[:, None, None, None] * by_part
    return torch.polar(torch.ones_like(angles), angles).index_select(0, windows.places)


class _Recurrence(nn.Module):
    def __init__(self, config: SequenceConfig) -> None:
        super().__init__()
        cell, width = nn.GRU if config.kind == "gru" else nn.LSTM, config.width
        self.cell = cell(width, width, batch_first=True)
        self.out_proj = nn.Sequential(nn.Linear(width, width), nn.Dropout(config.dropout))

    def forward(self, states: Tensor, windows: Windows) -> Tensor:
        result: Tensor = states + self.out_proj(
            windows.along(lambda each: self.cell(each)[0], states)
        )
        return result


def in_order(batch: Batch) -> Batch:
    """Sort each row's entries by their values, which hold their positions in time."""
    order = (batch.rows * 2**25 + batch.values.long()).argsort()
    return batch._replace(items=batch.items[order], values=torch.ones_like(batch.values))


def events_after(batch: Batch) -> Tensor:
    """For each entry, how many follow it in its row."""
    return (
        batch.offsets[1:][batch.rows] - 1 - torch.arange(len(batch.rows), device=batch.rows.device)
    )


def earlier_items(batch: Batch, events: Batch) -> Batch:
    """Return the latest items before each target event, which a list would never include."""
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
