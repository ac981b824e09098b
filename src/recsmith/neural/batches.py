"""Sparse batches of histories, the noise applied to them, and the matrix they are cut from."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recsmith.kernels.csr import CSR


class Batch(NamedTuple):
    """The histories of some users as a sparse matrix. Entries with the value 0 are padding.

    Args:
        users: The position of each row's user.
        offsets: Where each row's entries start, followed by where the last row's end.
        rows: The row of each entry, in ascending order.
        items: The item of each entry.
        values: The weight of each entry.

    Example:
        >>> target = batch.dense(n_items)
    """

    users: Tensor
    offsets: Tensor
    rows: Tensor
    items: Tensor
    values: Tensor

    @staticmethod
    def of(histories: CSR, users: Tensor) -> "Batch":
        parts = histories.indptr, histories.row_numbers(), histories.indices, histories.values
        offsets, rows, items, values = (torch.from_numpy(part).to(users.device) for part in parts)
        return Batch(users, offsets, rows.long(), items.long(), values)

    def row_sums(self, values: Tensor) -> Tensor:
        """Sum by row a value or a vector that is given for each entry."""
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

    def select_rows(self, keep: Tensor) -> "Batch":
        sizes, kept = self.offsets.diff()[keep], keep[self.rows]
        rows = torch.repeat_interleave(sizes)
        return Batch(self.users[keep], offsets_of(sizes), rows, self.items[kept], self.values[kept])

    def dense(self, items: int) -> Tensor:
        """Return the batch as a dense matrix with `items` columns."""
        zeros = self.values.new_zeros(len(self.users), items)
        return zeros.index_put_((self.rows, self.items), self.values, accumulate=True)


def offsets_of(counts: Tensor) -> Tensor:
    """Where each of some runs starts, followed by where the last one ends."""
    return functional.pad(counts.cumsum(0), (1, 0))


def unit_length(batch: Batch) -> Batch:
    """Scale each history to a Euclidean length of 1.

    Args:
        batch: The histories.

    Returns:
        A new batch with the same entries.

    Example:
        >>> inputs = unit_length(batch)
    """
    norms = batch.row_sums(batch.values.square()).sqrt_().clamp_min_(1e-30)
    return batch.with_values(batch.values / norms.index_select(0, batch.rows))


def drop(batch: Batch, share: float) -> Batch:
    """Apply dropout to the entries of each history.

    Args:
        batch: The histories.
        share: The probability, below 1, that an entry is dropped.

    Returns:
        A batch in which dropped entries are 0 and the others are divided by `1 - share`.

    Example:
        >>> corrupted = drop(unit_length(batch), 0.5)
    """
    if share == 0:
        return batch
    kept = torch.rand_like(batch.values).ge_(share)
    return batch.with_values(kept.mul_(batch.values).div_(1 - share))


def salt(batch: Batch, rate: float, items: int) -> Batch:
    """Add random items to each history.

    Args:
        batch: The histories.
        rate: The probability that an entry is joined by a random item with the same value.
        items: The number of items to draw from.

    Returns:
        A batch with the real entries and the false ones.

    Example:
        >>> corrupted = drop(salt(batch, 0.1, n_items), 0.5)
    """
    if rate == 0:
        return batch
    added = torch.rand_like(batch.values).lt_(rate).mul_(batch.values)
    return Batch(
        batch.users,
        2 * batch.offsets,
        _interleave(batch.rows, batch.rows),
        _interleave(batch.items, torch.randint_like(batch.items, items)),
        _interleave(batch.values, added),
    )


def _interleave(first: Tensor, second: Tensor) -> Tensor:
    return torch.stack((first, second), 1).view(-1)


class Matrix:
    """A sparse matrix whose rows are cut as batches, on the device that asks for them."""

    def __init__(self, x: CSR) -> None:
        self.x, self._copies = x, dict[torch.device, list[Tensor]]()

    def __deepcopy__(self, memo: object) -> "Matrix":
        return self  # it never changes, so copies of a network can share it

    def cut(self, rows: Tensor, entries: int | None = None) -> Batch:
        """Return these rows as a batch. Passing their number of `entries` avoids a device sync."""
        if rows.device.type == "cpu":
            return Batch.of(self.x.take(rows.numpy()), rows)
        return self.padded(rows, entries)

    def padded(self, users: Tensor, entries: int | None) -> Batch:
        """Return a batch padded with zeros to `entries`, so that no shape depends on the data."""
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
