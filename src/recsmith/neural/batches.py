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

    def row_sums(self, values: Tensor) -> Tensor:
        """One value for each entry, summed by row."""
        return values.new_zeros(len(self.users)).index_add(0, self.rows, values)

    def with_values(self, values: Tensor) -> "Batch":
        return self._replace(values=values)

    def dense(self, items: int) -> Tensor:
        """The rows in full, for networks that want them so."""
        zeros = self.values.new_zeros(len(self.users), items)
        return zeros.index_put_((self.rows, self.items), self.values, accumulate=True)


class Batches:
    """Each pass gives all users who have a history, in a new random order, in even batches."""

    def __init__(self, x: Rows, size: int, device: torch.device) -> None:
        self.lengths = x.lengths
        self.users = torch.from_numpy(np.flatnonzero(self.lengths))
        self.count = -(-len(self.users) // size)
        self.starts = torch.from_numpy(x.indptr[:-1]).to(device)
        self.items = torch.from_numpy(x.indices).to(device)
        self.values = torch.from_numpy(x.values).to(device)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch]:
        order = self.users[torch.randperm(len(self.users))]
        return map(self.of, order.tensor_split(self.count))

    def of(self, users: Tensor) -> Batch:
        # Sizes are worked out on the host, so that nothing waits for the device.
        lengths = self.lengths[users.numpy()]
        offsets = np.concatenate(([0], np.cumsum(lengths)))
        entries, device = int(offsets[-1]), self.items.device
        users, bounds = (
            t.to(device, non_blocking=True) for t in (users, torch.from_numpy(offsets))
        )
        rows = torch.repeat_interleave(bounds.diff(), output_size=entries)
        source = (self.starts[users] - bounds[:-1]).index_select(0, rows)
        source += torch.arange(entries, device=device)
        items = self.items.index_select(0, source).long()
        return Batch(users, bounds, rows, items, self.values.index_select(0, source))
