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
from recsmith.neural.towers.design import SequenceDesign
from recsmith.neural.towers.order import events_after, in_order

SLOWEST_TURN = 1000.0
SHORT, SIZE_RATIO = 8, 3


class Windows(NamedTuple):
    """Histories cut into stretches, from the end, so that the last is as long as can be.

    Those of like length are padded together, or a few long ones would cost all the short ones.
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
        """Apply what takes windows x places, and looks only back, to a flat list of events."""
        padded = (
            flat.index_select(0, g.view(-1)).view(*g.shape, *flat.shape[1:]) for g in self.groups
        )
        return torch.cat([read(each).flatten(0, 1) for each in padded]).index_select(0, self.slots)


class SequenceEncoder(nn.Module):
    """A state for each event, from it and those before it in its window."""

    def __init__(self, design: SequenceDesign) -> None:
        super().__init__()
        self.design, width = design, design.width
        self.before, self.after = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(design.dropout)
        block = _Attention if design.kind == "attention" else _Recurrence
        self.blocks = nn.ModuleList(block(design) for _ in range(design.layers))

    def forward(self, batch: Batch, table: Tensor) -> Tensor:
        """`batch` is in order, and its items are rows of `table`."""
        states = table.index_select(0, batch.items)
        if len(states) == 0:
            return states
        windows, states = Windows.of(batch, self.design.length), self.dropout(self.before(states))
        for block in self.blocks:
            states = block(states, windows)
        result: Tensor = self.after(states)
        return result

    def last_states(self, batch: Batch, table: Tensor) -> Tensor:
        """The state after each row's last event, or zeros. Values number the events."""
        batch = in_order(batch)
        batch = batch.select(events_after(batch) < self.design.length)
        last = events_after(batch) == 0
        zeros = table.new_zeros(len(batch.users), table.shape[1])
        return zeros.index_copy_(0, batch.rows[last], self(batch, table)[last])


class _Attention(nn.Module):
    """Positions are rotary (Su et al. 2021): only distance counts, which is learnt much sooner."""

    def __init__(self, design: SequenceDesign) -> None:
        super().__init__()
        width, self.heads = design.width, design.heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out_proj = nn.Sequential(nn.Linear(width, width), nn.Dropout(design.dropout))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, width),
            nn.Dropout(design.dropout),
        )

    def forward(self, states: Tensor, windows: Windows) -> Tensor:
        # There are no complex numbers in bfloat16.
        parts = self.qkv(states).to(states.dtype).view(len(states), 3, self.heads, -1, 2)
        turned = torch.view_as_real(torch.view_as_complex(parts) * _turns(windows, parts.shape[3]))
        states = states + self.out_proj(windows.along(_attend, turned.flatten(3)))
        result: Tensor = states + self.feed_forward(states)
        return result


def _attend(parts: Tensor) -> Tensor:
    query, key, value = parts.permute(2, 0, 3, 1, 4).unbind()
    seen = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
    return seen.transpose(1, 2).flatten(2)


def _turns(windows: Windows, pairs: int) -> Tensor:
    """Unit complex numbers that turn each event's query and key by its place, and not its value."""
    device = windows.places.device
    speeds = SLOWEST_TURN ** -(torch.arange(pairs, device=device) / pairs)
    by_part = torch.tensor([1.0, 1.0, 0.0], device=device)[:, None, None] * speeds
    angles = torch.arange(windows.longest, device=device)[:, None, None, None] * by_part
    return torch.polar(torch.ones_like(angles), angles).index_select(0, windows.places)


class _Recurrence(nn.Module):
    def __init__(self, design: SequenceDesign) -> None:
        super().__init__()
        cell, width = nn.GRU if design.kind == "gru" else nn.LSTM, design.width
        self.cell = cell(width, width, batch_first=True)
        self.out_proj = nn.Sequential(nn.Linear(width, width), nn.Dropout(design.dropout))

    def forward(self, states: Tensor, windows: Windows) -> Tensor:
        result: Tensor = states + self.out_proj(
            windows.along(lambda each: self.cell(each)[0], states)
        )
        return result
