"""Batches of users that stay sparse, cut from a matrix that stays on the device."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recsmith.kernels.rows import Rows


class Batch(NamedTuple):
    """Histories as one list of entries, grouped by row. An entry with the value 0 is not there."""

    users: Tensor  # of each row
    offsets: Tensor  # where each row's entries start, and where the last row's end
    rows: Tensor  # of each entry
    items: Tensor
    values: Tensor

    @staticmethod
    def of(histories: Rows, users: Tensor) -> "Batch":
        parts = histories.indptr, histories.row_numbers(), histories.indices, histories.values
        offsets, rows, items, values = (torch.from_numpy(part).to(users.device) for part in parts)
        return Batch(users, offsets, rows.long(), items.long(), values)

    def row_sums(self, values: Tensor) -> Tensor:
        """One value for each entry, summed by row."""
        return torch.segment_reduce(values, "sum", offsets=self.offsets, unsafe=True)

    def with_values(self, values: Tensor) -> "Batch":
        return self._replace(values=values)

    def without_zeros(self) -> "Batch":
        kept = self.values.nonzero()[:, 0]
        rows, items, values = (part.index_select(0, kept) for part in self[2:])
        return Batch(self.users, torch.searchsorted(kept, self.offsets), rows, items, values)

    def dense(self, items: int) -> Tensor:
        """The rows in full, for networks that want them so."""
        zeros = self.values.new_zeros(len(self.users), items)
        return zeros.index_put_((self.rows, self.items), self.values, accumulate=True)


class Batches:
    """Each pass gives all users who have a history, in a new random order, in even batches."""

    def __init__(self, x: Rows, size: int, device: torch.device) -> None:
        self.x, self.device = x, device
        self.lengths = torch.from_numpy(x.lengths)
        self.users = torch.from_numpy(np.flatnonzero(x.lengths))
        self.count = -(-len(self.users) // size)
        self.indptr, self.items, self.values = (torch.from_numpy(part).to(device) for part in x[:3])

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch]:
        return (self.cut(users, entries) for users, entries in self.plan())

    def plan(self) -> list[tuple[Tensor, int]]:
        """The users of each batch of a pass, on the device, and how many entries they have."""
        order = self.users[torch.randperm(len(self.users))]
        entries = [int(part.sum()) for part in self.lengths[order].tensor_split(self.count)]
        return list(zip(order.to(self.device).tensor_split(self.count), entries, strict=True))

    def cut(self, users: Tensor, entries: int) -> Batch:
        if self.device.type == "cpu":
            return Batch.of(self.x.take(users.numpy()), users)
        return self.padded(users, entries)

    def padded(self, users: Tensor, entries: int) -> Batch:
        """With zeros in the last row up to `entries`. No shape depends on the data."""
        starts = self.indptr[users]
        ends = (self.indptr[users + 1] - starts).cumsum(0)
        slots = torch.arange(entries, device=self.device)
        rows, real = torch.searchsorted(ends[:-1], slots, right=True), slots < ends[-1]
        offsets = torch.cat((ends.new_zeros(1), ends[:-1], ends.new_full((1,), entries)))
        source = ((starts - offsets[:-1])[rows] + slots) * real
        return Batch(users, offsets, rows, self.items[source].long(), self.values[source] * real)
