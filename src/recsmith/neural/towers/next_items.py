"""What a sequence is trained to predict: after each basket, all the items of the next."""

import torch
from torch import Tensor

from recsmith.neural.batches import Batch, offsets_of
from recsmith.neural.towers.baskets import Baskets
from recsmith.neural.towers.sampled_softmax import among


class NextItems:
    """The examples of a step, which are the baskets that another follows.

    Without `repeats` a history has each item once. No list holds an item that the user has had,
    so from then on that item is no negative.
    """

    def __init__(self, baskets: Baskets, repeats: bool) -> None:
        self.baskets, self.repeats = baskets, repeats

    def targets(self) -> Batch:
        """A row for each example, whose user is the row of its history."""
        events, earlier, _ = self.baskets
        return events.select_rows(earlier > 0)

    def closed(self, negatives: Tensor, n_items: int) -> tuple[Tensor, Tensor]:
        """The rows and columns of an examples x `negatives` matrix that are no negatives."""
        events, earlier, later = self.baskets
        entries, columns = among(events.items, negatives, n_items)
        own, examples_before = events.rows[entries], offsets_of(later > 0)
        starts = examples_before[own - earlier[own].clamp_max(1)]  # where it is a target
        counts = examples_before[own if self.repeats else own + later[own]] - starts
        runs = torch.repeat_interleave(counts)
        rows = (starts - offsets_of(counts)[:-1]).index_select(0, runs)
        rows += torch.arange(len(runs), device=runs.device)
        return rows, columns.index_select(0, runs)
