"""One epoch of steps. On CUDA, each shape of step is recorded once as a graph and then replayed."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import torch
from torch import Tensor

from recsmith.errors import first_line
from recsmith.neural.batches import Batch, Batches
from recsmith.neural.network import Network
from recsmith.neural.optimiser import Optimiser
from recsmith.neural.products import reusing
from recsmith.runtime.executor import Executor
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

    def epoch(self, executor: Executor, after_step: Callable[[int], None]) -> Tensor:
        """Returns the loss of the last batch. `after_step` is told how many steps are done."""
        *most, last = self.batches.plan()
        self.network.measuring = False
        for done, (users, entries) in enumerate(executor.loop(most), 1):
            if self.replays:
                self._replay(users, entries)
            else:
                self._step(self.batches.cut(users, entries))
            after_step(done)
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
            if self._warmed[len(users)] < WARM_UP_STEPS:  # they also make the optimiser's state
                self._warmed[len(users)] += 1
                with self._side_stream():
                    self._step(self.batches.padded(users, room))
                return
            try:
                self._graphs[shape] = self._captured(users.clone(), room)
            except RuntimeError as error:  # what can be recorded varies with PyTorch and the driver
                log.warning("Training without CUDA graphs (%s).", first_line(error))
                self.replays = False
                self.optimiser.zero_grad()
                self._step(self.batches.padded(users, entries))
                return
        graph, slot = self._graphs[shape]
        slot.copy_(users)
        graph.replay()

    def _captured(self, slot: Tensor, entries: int) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        """Records a step for the users in `slot`, and runs nothing."""
        graph = torch.cuda.CUDAGraph()
        with self._side_stream() as stream:  # which a failed capture would leave as the current one
            try:
                with torch.cuda.graph(
                    graph, self._pool, stream=stream, capture_error_mode="thread_local"
                ):
                    self._step(self.batches.padded(slot, entries))
            except RuntimeError:
                # The random generator refuses all work until some capture has ended well.
                with torch.cuda.graph(
                    torch.cuda.CUDAGraph(), stream=stream, capture_error_mode="thread_local"
                ):
                    slot.zero_()
                raise
        return graph, slot

    @contextmanager
    def _side_stream(self) -> Iterator[torch.cuda.Stream]:
        """Graphs need one. PyTorch's own belongs to whichever GPU recorded a graph first."""
        main = torch.cuda.current_stream()
        self._stream.wait_stream(main)
        with torch.cuda.stream(self._stream):
            yield self._stream
        main.wait_stream(self._stream)

    @cached_property
    def _stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream()  # type: ignore[no-untyped-call]
