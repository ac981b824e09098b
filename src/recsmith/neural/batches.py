"""Batches of users that stay sparse, cut from a matrix that stays on the device."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recsmith.kernels.csr import CSR


class Batch(NamedTuple):
    """Histories as one list of entries, grouped by row. An entry with the value 0 is not there."""

    users: Tensor  # of each row
    offsets: Tensor  # where each row's entries start, and where the last row's end
    rows: Tensor  # of each entry
    items: Tensor
    values: Tensor

    @staticmethod
    def of(histories: CSR, users: Tensor) -> "Batch":
        parts = histories.indptr, histories.row_numbers(), histories.indices, histories.values
        offsets, rows, items, values = (torch.from_numpy(part).to(users.device) for part in parts)
        return Batch(users, offsets, rows.long(), items.long(), values)

    def row_sums(self, values: Tensor) -> Tensor:
        """One value or vector for each entry, summed by row."""
        if values.is_cpu or values.is_cuda:
            return torch.segment_reduce(values, "sum", offsets=self.offsets, unsafe=True)
        return values.new_zeros(len(self.users), *values.shape[1:]).index_add(0, self.rows, values)

    def with_values(self, values: Tensor) -> "Batch":
        return self._replace(values=values)

    def without_zeros(self) -> "Batch":
        return self.select(self.values != 0)

    def select(self, keep: Tensor) -> "Batch":
        kept = keep.nonzero()[:, 0]
        rows, items, values = (part.index_select(0, kept) for part in self[2:])
        return Batch(self.users, torch.searchsorted(kept, self.offsets), rows, items, values)

    def dense(self, items: int) -> Tensor:
        """The rows in full, for networks that want them so."""
        zeros = self.values.new_zeros(len(self.users), items)
        return zeros.index_put_((self.rows, self.items), self.values, accumulate=True)


class Matrix:
    """A sparse matrix whose rows are cut as batches, on the device that asks for them."""

    def __init__(self, x: CSR) -> None:
        self.x, self._copies = x, dict[torch.device, list[Tensor]]()

    def __deepcopy__(self, memo: object) -> "Matrix":
        return self  # it never changes, so copies of a network can share it

    def cut(self, rows: Tensor, entries: int | None = None) -> Batch:
        """Knowing the number of `entries` spares a wait for the device."""
        if rows.device.type == "cpu":
            return Batch.of(self.x.take(rows.numpy()), rows)
        return self.padded(rows, entries)

    def padded(self, users: Tensor, entries: int | None) -> Batch:
        """With zeros in the last row up to `entries`. No shape depends on the data."""
        if (device := users.device) not in self._copies:
            self._copies[device] = [torch.from_numpy(part).to(device) for part in self.x[:3]]
        indptr, items, values = self._copies[device]
        starts = indptr[users]
        ends = (indptr[users + 1] - starts).cumsum(0)
        entries = int(ends[-1]) if entries is None else entries
        slots = torch.arange(entries, device=device)
        rows, real = torch.searchsorted(ends[:-1], slots, right=True), slots < ends[-1]
        offsets = torch.cat((ends.new_zeros(1), ends[:-1], ends.new_full((1,), entries)))
        source = ((starts - offsets[:-1])[rows] + slots) * real
        return Batch(users, offsets, rows, items[source].long(), values[source] * real)


class Batches(Matrix):
    """Each pass gives all users who have a history, in a new random order, in even batches."""

    def __init__(self, x: CSR, size: int, device: torch.device) -> None:
        super().__init__(x)
        self.device, self.lengths = device, torch.from_numpy(x.lengths)
        self.users = torch.from_numpy(np.flatnonzero(x.lengths))
        self.count = -(-len(self.users) // size)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch]:
        return (self.cut(users, entries) for users, entries in self.plan())

    def plan(self) -> list[tuple[Tensor, int]]:
        """The users of each batch of a pass, on the device, and how many entries they have."""
        order = self.users[torch.randperm(len(self.users))]
        entries = [int(part.sum()) for part in self.lengths[order].tensor_split(self.count)]
        return list(zip(order.to(self.device).tensor_split(self.count), entries, strict=True))
