"""The one training loop."""

import copy
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

from recsmith.errors import TooLargeError, TrainingError
from recsmith.kernels.rows import Rows
from recsmith.neural.adam import Adam
from recsmith.neural.batches import Batches
from recsmith.neural.network import Network
from recsmith.runtime.clock import paced, seconds_left
from recsmith.runtime.devices import resolve_device
from recsmith.runtime.options import Run
from recsmith.runtime.progress import progress_bar
from recsmith.runtime.threads import thread_count
from recsmith.scoring.scorer import Scorer

# Counted in steps, since an epoch is one step on a tiny log and thousands on a large one.
STEPS_BETWEEN_CHECKS = 48
MOST_STEPS, LEAST_MOST_EPOCHS = 12_000, 100
PATIENCE = 4  # checks without a gain, or a quarter of all checks so far if that is more
LEAST_GAIN = 1.001
TRAILING_SHARE = 0.9
# What is served is a running average of the weights, mostly over the last sixth of the epochs.
AVERAGING = 5


@dataclass(frozen=True)
class Schedule:
    """Train for `epochs`, or else until `quality` stops rising or the time limit is near."""

    title: str
    batch_size: int
    learning_rate: float
    weight_decay: float
    epochs: int | None = None
    quality: Callable[[Scorer], float] | None = None
    rival: dict[int, float] = field(default_factory=dict)  # falling well below it ends training


@dataclass
class Trained:
    """The best scorer so far, the epoch that gave it, and the quality at every check."""

    scorer: Scorer | None = None
    epochs: int = 0
    curve: dict[int, float] = field(default_factory=dict)
    cut_short: bool = False

    def record(self, epoch: int, scorer: Scorer, quality: float) -> None:
        if self.scorer is None or quality > LEAST_GAIN * self.curve[self.epochs]:
            self.scorer, self.epochs = scorer, epoch
        self.curve[epoch] = quality

    def trails(self, rival: dict[int, float]) -> bool:
        epoch = max(self.curve)
        reached = max((quality for at, quality in rival.items() if at <= epoch), default=0)
        return len(self.curve) >= PATIENCE and self.curve[self.epochs] < TRAILING_SHARE * reached

    def stalled(self) -> bool:
        return sum(epoch > self.epochs for epoch in self.curve) >= max(
            PATIENCE, len(self.curve) // 4
        )


def train(build: Callable[[], Network], x: Rows, schedule: Schedule, run: Run) -> Trained:
    device = torch.device(resolve_device(run.device))
    with _isolated(run.seed, device):
        try:
            return _train(
                build().to(device), Batches(x, schedule.batch_size, device), schedule, run
            )
        except torch.OutOfMemoryError as error:
            raise TooLargeError(
                f"{schedule.title} does not fit on {device}; lower batch_size, or use --device cpu."
            ) from error


def _train(network: Network, batches: Batches, schedule: Schedule, run: Run) -> Trained:
    shrink = -math.expm1(-schedule.weight_decay / len(batches))
    optimiser = Adam(network.groups(shrink), schedule.learning_rate)
    average, result = copy.deepcopy(network).eval(), Trained()
    between_checks = math.ceil(STEPS_BETWEEN_CHECKS / len(batches))
    last = schedule.epochs or max(LEAST_MOST_EPOCHS, MOST_STEPS // len(batches))
    started = time.monotonic()
    with progress_bar(schedule.title, schedule.epochs, run.progress) as advance:
        for epoch in range(1, last + 1):
            last_loss = _epoch(network, batches, optimiser)
            _blend(average, network, (AVERAGING + 1) / (epoch + AVERAGING))
            if not math.isfinite(loss := _if_finite(last_loss, average)):
                raise TrainingError(
                    f"{schedule.title} diverged in epoch {epoch}; lower its learning_rate."
                )
            advance(f"epoch {epoch}, loss {loss:.4g}")
            late = seconds_left() < 3 * (time.monotonic() - started) / epoch
            if schedule.quality is not None and (late or epoch % between_checks == 0):
                scorer = average.scorer()
                result.record(epoch, scorer, schedule.quality(scorer))
                result.cut_short = late and not result.stalled()
                if late or result.stalled() or result.trails(schedule.rival):
                    break
    return result if result.scorer is not None else Trained(average.scorer(), last)


def _epoch(network: Network, batches: Batches, optimiser: Adam) -> torch.Tensor:
    """Returns the loss of the last batch."""
    for number, batch in enumerate(paced(batches, len(batches)), 1):
        loss = network.loss(batch, measure=number == len(batches))
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
    return loss.detach()


@torch.no_grad()
def _blend(average: Network, network: Network, share: float) -> None:
    for mean, weights in zip(
        average.state_dict().values(), network.state_dict().values(), strict=True
    ):
        mean.lerp_(weights, share) if mean.is_floating_point() else mean.copy_(weights)


@torch.no_grad()
def _if_finite(loss: torch.Tensor, network: Network) -> float:
    """The loss, or NaN if a weight is not finite. This is an epoch's one wait for the device."""
    return float(loss + sum(0 * weights.sum() for weights in network.parameters()))


# PyTorch's seed and thread count belong to the process, so trainings take turns.
_turn = threading.RLock()


@contextmanager
def _isolated(seed: int, device: torch.device) -> Iterator[None]:
    """Seed and limit PyTorch, and leave both as the caller had them."""
    devices = range(torch.cuda.device_count()) if device.type == "cuda" else []
    with _turn, torch.random.fork_rng(devices), torch.enable_grad():
        usual = torch.get_num_threads()
        torch.set_num_threads(min(usual, thread_count()))
        torch.default_generator.manual_seed(seed)
        if devices:
            torch.cuda.manual_seed_all(seed)
        try:
            yield
        finally:
            torch.set_num_threads(usual)
