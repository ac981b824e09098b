"""One epoch of steps. On CUDA, each shape of step is recorded once as a graph and then replayed."""

import math
from collections import Counter

import torch
from torch import Tensor

from recsmith.neural.batches import Batch, Batches
from recsmith.neural.buffers import reusing
from recsmith.neural.network import Network
from recsmith.neural.optimiser import Optimiser
from recsmith.runtime.clock import paced
from recsmith.runtime.options import log

WARM_UP_STEPS = 3
# Entries are padded up to a power of this, so that a few graphs serve all batches.
PADDING = 1.3


class Steps:
    def __init__(self, network: Network, batches: Batches, optimiser: Optimiser) -> None:
        self.network, self.batches, self.optimiser = network, batches, optimiser
        self.replays = network.capturable and batches.device.type == "cuda"
        self._graphs: dict[tuple[int, int], tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        self._pool = torch.cuda.graph_pool_handle() if self.replays else None
        self._buffers: dict[int, Tensor] = {}
        self._warmed: Counter[int] = Counter()

    def epoch(self) -> Tensor:
        """Returns the loss of the last batch."""
        *most, last = self.batches.plan()
        self.network.measuring = False
        for users, entries in paced(most, len(most)):
            if self.replays:
                self._replay(users, entries)
            else:
                self._step(self.batches.cut(users, entries))
        self.network.measuring = True
        return self._step(self.batches.cut(*last))

    def _step(self, batch: Batch) -> Tensor:
        with reusing(self._buffers):
            loss = self.network.loss(batch)
            loss.backward()  # type: ignore[no-untyped-call]
        self.optimiser.step()
        return loss.detach()

    def _replay(self, users: Tensor, entries: int) -> None:
        room = max(entries, math.ceil(PADDING ** math.ceil(math.log(entries, PADDING))))
        shape = len(users), room
        if shape not in self._graphs:
            if self._warmed[len(users)] < WARM_UP_STEPS:
                self._warmed[len(users)] += 1
                self._warm_up(users, room)
                return
            graph, slot = torch.cuda.CUDAGraph(), users.clone()
            try:
                with torch.cuda.graph(graph, self._pool):  # records, and runs nothing
                    self._step(self.batches.padded(slot, room))
            except RuntimeError as error:  # what can be recorded varies with PyTorch and the driver
                log.warning("Training without CUDA graphs (%s).", str(error).splitlines()[0])
                self.replays = False
                self.network.zero_grad()
                self._step(self.batches.padded(users, entries))
                return
            self._graphs[shape] = graph, slot
        graph, slot = self._graphs[shape]
        slot.copy_(users)
        graph.replay()

    def _warm_up(self, users: Tensor, entries: int) -> None:
        """PyTorch asks for a few steps on a side stream. They also make the optimiser's state."""
        main, side = torch.cuda.current_stream(), torch.cuda.Stream()  # type: ignore[no-untyped-call]
        side.wait_stream(main)
        with torch.cuda.stream(side):
            self._step(self.batches.padded(users, entries))
        main.wait_stream(side)
