"""The one training loop."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from recsmith.errors import TrainingError
from recsmith.kernels.csr import CSR
from recsmith.neural import stopping
from recsmith.neural.average import new_average, update_average
from recsmith.neural.batches import Batches
from recsmith.neural.checkpoint import Checkpoint
from recsmith.neural.network import Network
from recsmith.neural.optimiser import Optimiser
from recsmith.neural.steps import Steps
from recsmith.runtime.clock import now
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import Run, log
from recsmith.runtime.terminal import progress_bar
from recsmith.runtime.threads import torch_threads
from recsmith.scoring.scorer import Scorer

# A loss this many times that of the untrained network is no noise.
EXPLOSION = 1000


@dataclass(frozen=True)
class Schedule:
    """Train for `epochs`, or else until `quality` stops rising or the time limit is near."""

    title: str
    batch_size: int
    learning_rate: float
    weight_decay: float
    epochs: int | None = None
    quality: Callable[[Scorer], float] | None = None
    rival: stopping.Curve = field(default_factory=dict)  # falling well below it ends training
    checkpoint: Path | None = None


class Trained(NamedTuple):
    """The network as it was after `epochs`, and the quality at every check."""

    network: Network
    epochs: int
    curve: stopping.Curve
    cut_short: bool
    losses: stopping.Curve


def train(
    build: Callable[[], Network],
    x: CSR,
    schedule: Schedule,
    run: Run,
    executor: Executor,
    device_name: str,
) -> Trained:
    device = torch.device(device_name)
    with _isolated(run.seed, executor.threads, device):
        batches = Batches(x, schedule.batch_size, device)
        return _Training(build().to(device), batches, schedule).run(executor, run.progress)


class _Training:
    def __init__(self, network: Network, batches: Batches, schedule: Schedule) -> None:
        self.network, self.batches, self.schedule = network, batches, schedule
        self.usual_loss = self._untrained_loss()
        self.served = new_average(network)
        self.optimiser = Optimiser(
            network, schedule.learning_rate, schedule.weight_decay, len(batches)
        )
        self.last = schedule.epochs or stopping.most_epochs(len(batches))
        self.epoch = 0
        self.curve: stopping.Curve = {}
        self.losses: stopping.Curve = {}
        self.best: dict[str, Tensor] = {}

    def run(self, executor: Executor, progress: bool) -> Trained:
        checkpoint = Checkpoint(self.schedule.checkpoint)
        steps = Steps(self.network, self.batches, self.optimiser)
        if saved := checkpoint.load():
            self._restore(saved)
        started, first, late = now(), self.epoch, False
        remaining = self.schedule.epochs and self.last - first
        with progress_bar(self.schedule.title, remaining, progress) as advance:
            while not (late or self._is_done()):
                executor.check_time()
                self.epoch += 1
                self.network.train()
                loss = self.losses[self.epoch] = self._sound(steps.epoch(executor))
                advance(f"epoch {self.epoch}, loss {loss:.4g}")
                if self.schedule.quality is not None:
                    late = executor.seconds_left() < 3 * (now() - started) / (self.epoch - first)
                    if late or self.epoch % stopping.epochs_between_checks(len(self.batches)) == 0:
                        self._check(self.schedule.quality)
                if checkpoint.is_due(finished=self._is_done()):
                    checkpoint.save(self._state())
        if self.best:
            self.served.load_state_dict(self.best)
        epochs = stopping.best_epoch(self.curve) if self.curve else self.epoch
        return Trained(
            self.served.eval(), epochs, self.curve, late and not self._is_done(), self.losses
        )

    def _is_done(self) -> bool:
        curve, rival = self.curve, self.schedule.rival
        return self.epoch >= self.last or bool(
            curve and (stopping.has_stalled(curve) or stopping.trails(curve, rival))
        )

    @torch.no_grad()
    def _untrained_loss(self) -> float:
        """Of the batch with the longest histories, which has about the largest."""
        longest = self.batches.lengths.topk(min(self.schedule.batch_size, len(self.batches.users)))
        users = longest.indices.to(self.batches.device)
        return abs(float(self.network.loss(self.batches.cut(users, int(longest.values.sum())))))

    @torch.no_grad()
    def _sound(self, loss: Tensor) -> float:
        """Update the average and return the loss. This is an epoch's one wait for the device."""
        update_average(self.served, self.network, self.epoch)
        value = float(loss + sum(0 * weights.sum() for weights in self.served.parameters()))
        if not math.isfinite(value) or value > EXPLOSION * max(self.usual_loss, 1):
            raise TrainingError(
                f"{self.schedule.title} diverged in epoch {self.epoch}; lower its learning_rate."
            )
        return value

    def _check(self, quality: Callable[[Scorer], float]) -> None:
        self.curve[self.epoch] = quality(self.served.eval().validation_scorer())
        if stopping.best_epoch(self.curve) == self.epoch:
            self.best.clear()
            self.best = {
                name: weights.clone() for name, weights in self.served.state_dict().items()
            }

    def _parts(self) -> list[Network | Optimiser]:
        return [self.network, self.served, self.optimiser]

    def _state(self) -> dict[str, Any]:
        on_gpu = self.batches.device.type == "cuda"
        return {
            "progress": (self.epoch, self.curve, self.best),
            "parts": [part.state_dict() for part in self._parts()],
            "random": (torch.get_rng_state(), torch.cuda.get_rng_state() if on_gpu else None),
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        self.epoch, self.curve, self.best = saved["progress"]
        for part, state in zip(self._parts(), saved["parts"], strict=True):
            part.load_state_dict(state)
        host, device = saved["random"]
        torch.set_rng_state(host)
        if device is not None and self.batches.device.type == "cuda":
            torch.cuda.set_rng_state(device)
        log.info("Resuming %s after epoch %d.", self.schedule.title, self.epoch)


# PyTorch's seed and thread count belong to the process, so trainings take turns.
_turn = threading.RLock()


@contextmanager
def _isolated(seed: int, threads: int, device: torch.device) -> Iterator[None]:
    """Seed and limit PyTorch, and leave both as the caller had them."""
    on_gpu = device.type == "cuda"
    current = torch.cuda.device(device) if on_gpu else nullcontext()
    with _turn, current, torch.random.fork_rng([device] if on_gpu else []), torch.enable_grad():
        torch.default_generator.manual_seed(seed % 2**63)
        if on_gpu:
            torch.cuda.manual_seed(seed % 2**63)
        with torch_threads(threads):
            yield
