"""Histories as runs of baskets. Where no two events share a time or a step, each is a basket."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from recsmith.neural.batches import Batch, offsets_of


class Baskets(NamedTuple):
    """The baskets of some histories, each history's from the oldest on."""

    events: Batch  # a row for each basket, whose user is the row of its history
    earlier: Tensor  # how many baskets of its history come before each
    later: Tensor  # and after

    @staticmethod
    def of(histories: Batch) -> "Baskets":
        """The values of `histories` rise with time, and are equal within a basket."""
        keys, order = (histories.rows * 2**25 + histories.values.long()).sort(stable=True)
        keys, numbers, sizes = keys.unique_consecutive(return_inverse=True, return_counts=True)  # type: ignore[no-untyped-call]
        rows, ones = keys // 2**25, torch.ones_like(histories.values)
        events = Batch(rows, offsets_of(sizes), numbers, histories.items[order], ones)
        counts = rows.bincount(minlength=len(histories.users))
        earlier = torch.arange(len(rows), device=rows.device) - offsets_of(counts)[rows]
        return Baskets(events, earlier, counts[rows] - 1 - earlier)

    def without_last(self) -> "Baskets":
        """Those that another follows."""
        keep = self.later > 0
        return Baskets(self.events.select_rows(keep), self.earlier[keep], self.later[keep] - 1)

    def latest(self, count: int) -> "Baskets":
        """The last `count` of each history."""
        keep = self.later < count
        earlier = torch.minimum(self.earlier, count - 1 - self.later)
        return Baskets(self.events.select_rows(keep), earlier[keep], self.later[keep])

    def sums(self, table: Tensor) -> Tensor:
        """Add up the vectors of each basket's items, which leaves them no order."""
        vectors = table.index_select(0, self.events.items)
        if len(vectors) == len(self.later):
            return vectors
        zeros = vectors.new_zeros(len(self.later), table.shape[1])
        return zeros.index_add(0, self.events.rows, vectors)

    def running_profiles(self, table: Tensor) -> Tensor:
        """The profile after each basket: the sum of the n vectors so far, over the root of n."""
        precision = torch.float32 if table.is_mps else torch.float64  # MPS has no float64
        totals = functional.pad(self.sums(table).cumsum(0, dtype=precision), (0, 0, 1, 0))
        firsts = torch.arange(len(self.earlier), device=table.device) - self.earlier
        counts = self.events.offsets[1:] - self.events.offsets[firsts]
        sums = totals[1:] - totals.index_select(0, firsts)
        return sums.to(table.dtype) * counts.rsqrt()[:, None]
