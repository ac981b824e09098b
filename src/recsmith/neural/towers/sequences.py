"""Reading a history in order: causal self-attention (SASRec, Kang and McAuley 2018), GRU or LSTM.

Baskets stay one flat list, and are padded only for the step that looks along a window.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsmith.neural.batches import Batch
from recsmith.neural.config import SequenceConfig
from recsmith.neural.precision import fast_precision, padded_rows
from recsmith.neural.towers.baskets import Baskets

ROTARY_BASE = 1000.0
SHORT, SIZE_RATIO = 8, 3


class Windows(NamedTuple):
    """Histories cut into windows, starting from the end so that the latest window is full.

    Windows of similar length are padded together, so a few long ones do not slow the short ones.
    """

    places: Tensor  # of each basket, within its window
    groups: list[Tensor]  # the basket at each place of each window; past the end, any basket
    slots: Tensor  # of each basket, among all the places of all the groups
    longest: int

    @staticmethod
    def of(baskets: Baskets, length: int) -> "Windows":
        entries = torch.arange(len(baskets.later), device=baskets.later.device)
        starts = (baskets.earlier == 0) | ((baskets.later + 1) % length == 0)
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
        slots = first_slots[windows] + places
        return Windows(padded_rows(places), groups, padded_rows(slots), int(lengths.max()))

    def along(self, read: Callable[[Tensor], Tensor], flat: Tensor) -> Tensor:
        """Apply `read`, a causal function of padded windows, to a flat list of baskets."""
        padded = (
            flat.index_select(0, g.view(-1)).view(*g.shape, *flat.shape[1:]) for g in self.groups
        )
        return torch.cat([read(each).flatten(0, 1) for each in padded]).index_select(0, self.slots)


class SequenceEncoder(nn.Module):
    """A state for each basket, from it and those before it in its window."""

    def __init__(self, config: SequenceConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.before, self.after = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = _Dropout(config.dropout)
        block = _Attention if config.kind == "attention" else _Recurrence
        self.blocks = nn.ModuleList(block(config) for _ in range(config.layers))

    def forward(self, baskets: Baskets, table: Tensor) -> Tensor:
        """The items of `baskets` are rows of `table`."""
        states = baskets.sums(table)
        if len(states) == 0:
            return states
        windows = Windows.of(baskets, self.config.length)
        states = self.dropout(self.before(padded_rows(states)))
        for block in self.blocks:
            states = block(states, windows)
        result: Tensor = self.after(states[: len(baskets.later)])
        return result

    def last_states(self, histories: Batch, table: Tensor) -> Tensor:
        """The state after each row's last basket, or zeros. Values number the baskets."""
        baskets = Baskets.of(histories).latest(self.config.length)
        last, zeros = baskets.later == 0, table.new_zeros(len(histories.users), table.shape[1])
        return zeros.index_copy_(0, baskets.events.users[last], self(baskets, table)[last])


class _Attention(nn.Module):
    """Positions are rotary (Su et al. 2021): only distance counts, which is learnt much sooner."""

    def __init__(self, config: SequenceConfig) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), _Linear(width, 3 * width))
        self.out_proj = nn.Sequential(_Linear(width, width), _Dropout(config.dropout))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            _Linear(width, 2 * width),
            nn.ReLU(),
            _Linear(2 * width, width),
            _Dropout(config.dropout),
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
        self.out_proj = nn.Sequential(_Linear(width, width), _Dropout(config.dropout))

    def forward(self, states: Tensor, windows: Windows) -> Tensor:
        result: Tensor = states + self.out_proj(
            windows.along(lambda each: self.cell(each)[0], states)
        )
        return result


class _Linear(nn.Linear):
    """In training its product is taken, and returned, in the fastest precision."""

    def forward(self, input: Tensor) -> Tensor:
        kind = fast_precision(self.weight) if self.training else self.weight.dtype
        return functional.linear(input.to(kind), self.weight.to(kind), self.bias.to(kind))


class _Dropout(nn.Dropout):
    """On a CPU PyTorch draws a number for each unit, which takes ten times as long as this."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.is_cpu):
            return super().forward(input)
        words = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: input.numel()].view(input.shape).float()
        return input * draws.ge_(2**16 * (self.p - 0.5)).div_(1 - self.p)
