"""The training loop of every network, with early stopping, weight averaging and checkpoints."""

import copy
import math
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from recsmith.errors import StoreError, TrainingError, first_line
from recsmith.kernels.csr import CSR
from recsmith.neural.batches import Batches
from recsmith.neural.config import MAX_AVERAGED_WEIGHTS
from recsmith.neural.network import MIN_GAIN, Network
from recsmith.neural.optimiser import Optimiser
from recsmith.neural.steps import Steps
from recsmith.runtime.clock import OutOfTimeError, now
from recsmith.runtime.executor import Executor
from recsmith.runtime.files import replacing
from recsmith.runtime.options import Run, log
from recsmith.runtime.terminal import progress_bar
from recsmith.runtime.threads import torch_threads
from recsmith.scoring.scorer import Scorer

# A loss this many times that of the untrained network means that training has diverged.
DIVERGED_FACTOR = 1000
# These are counted in steps, since an epoch is one step on a tiny log and thousands on a large one.
STEPS_BETWEEN_CHECKS, MAX_STEPS = 48, 12_000
MIN_EPOCH_LIMIT = 100
PATIENCE = 4  # checks without a gain, or a quarter of all checks so far if that is more
TRAILING_SHARE = 0.9
# A training usually stalls within these epochs. One that must converge is given up if its time is
# short of what it usually needs by this factor.
USUAL_EPOCHS, MAX_SHORTFALL, MIN_SECONDS_TO_JUDGE = (6, 40), 2.0, 0.5
AVERAGING = (
    5  # the average of the weights is mostly over the last 1 / (AVERAGING + 1) of the epochs
)
SECONDS_BETWEEN_SAVES = 10.0
MAX_SAVING_SHARE = 0.05  # of the training time

#: A value, such as validation quality, by epoch.
Curve = dict[int, float]


@dataclass(frozen=True)
class Schedule:
    """Train for `epochs`, or else until `quality` stops rising or the time limit is near."""

    title: str
    batch_size: int
    learning_rate: float
    weight_decay: float
    epochs: int | None = None
    quality: Callable[[Scorer], float] | None = None
    rival: Curve = field(default_factory=dict)  # falling well below it ends training
    checkpoint: Path | None = None
    must_converge: bool = False  # give up at once if the first epoch shows that it cannot


class Trained(NamedTuple):
    """The network as it was after `epochs`, and the quality at every check."""

    network: Network
    epochs: int
    curve: Curve
    cut_short: bool
    losses: Curve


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
        self.last = schedule.epochs or max(MIN_EPOCH_LIMIT, MAX_STEPS // len(batches))
        self.epoch = 0
        self.curve: Curve = {}
        self.losses: Curve = {}
        self.best: dict[str, Tensor] = {}

    def run(self, executor: Executor, progress: bool) -> Trained:
        checkpoint = Checkpoint(self.schedule.checkpoint)
        steps = Steps(self.network, self.batches, self.optimiser)
        if saved := checkpoint.load():
            self._restore(saved)
        started, first, late = now(), self.epoch, False
        remaining = self.schedule.epochs and self.last - first
        epochs_between_checks = math.ceil(STEPS_BETWEEN_CHECKS / len(self.batches))
        with progress_bar(self.schedule.title, remaining, progress) as advance:
            while not (late or self._is_done()):
                executor.check_time()
                self.epoch += 1
                self.network.train()
                last_loss = self._train_epoch(steps, executor)
                loss = self.losses[self.epoch] = self._finish_epoch(last_loss)
                advance(f"epoch {self.epoch}, loss {loss:.4g}")
                if self.schedule.quality is not None:
                    late = executor.seconds_left() < 3 * (now() - started) / (self.epoch - first)
                    if late or self.epoch % epochs_between_checks == 0:
                        self._validate(self.schedule.quality)
                if checkpoint.is_due(finished=self._is_done()):
                    checkpoint.save(self._state())
        if self.best:
            self.served.load_state_dict(self.best)
        epochs = best_epoch(self.curve, self.network.min_gain) if self.curve else self.epoch
        return Trained(
            self.served.eval(), epochs, self.curve, late and not self._is_done(), self.losses
        )

    def _train_epoch(self, steps: Steps, executor: Executor) -> Tensor:
        if self.epoch > 1 or not self.schedule.must_converge:
            return steps.epoch(executor, self._average)
        usual = min(
            max(self.network.usual_steps / len(self.batches), USUAL_EPOCHS[0]), USUAL_EPOCHS[1]
        )
        seconds = max(MAX_SHORTFALL * executor.seconds_left() / usual, MIN_SECONDS_TO_JUDGE)
        started = now()
        try:
            return steps.epoch(executor.within(seconds), self._average)
        except OutOfTimeError as error:
            raise OutOfTimeError(usual * (error.seconds_needed or now() - started)) from None

    def _is_done(self) -> bool:
        curve, rival = self.curve, self.schedule.rival
        return self.epoch >= self.last or bool(
            curve and (has_stalled(curve, self.network.min_gain) or trails(curve, rival))
        )

    @torch.no_grad()
    def _untrained_loss(self) -> float:
        """The loss of the users with the longest histories, which is about the largest."""
        longest = self.batches.lengths.topk(min(self.schedule.batch_size, len(self.batches.users)))
        users = longest.indices.to(self.batches.device)
        return abs(float(self.network.loss(self.batches.cut(users, int(longest.values.sum())))))

    def _average(self, steps_done: int) -> None:
        """Update the average if one of the epoch's equal parts ends with this step."""
        steps = len(self.batches)
        parts = max(1, steps // (self.network.steps_between_averages or steps))
        if (part := steps_done * parts // steps) > (steps_done - 1) * parts // steps:
            update_average(self.served, self.network, (self.epoch - 1) * parts + part)

    @torch.no_grad()
    def _finish_epoch(self, loss: Tensor) -> float:
        """Update the average and return the loss. This is an epoch's one wait for the device."""
        self._average(len(self.batches))
        value = float(loss + sum(0 * weights.sum() for weights in self.served.parameters()))
        if not math.isfinite(value) or value > DIVERGED_FACTOR * max(self.usual_loss, 1):
            raise TrainingError(
                f"{self.schedule.title} diverged in epoch {self.epoch}; lower its learning_rate."
            )
        return value

    def _validate(self, quality: Callable[[Scorer], float]) -> None:
        self.curve[self.epoch] = quality(self.served.eval().validation_scorer())
        if best_epoch(self.curve, self.network.min_gain) == self.epoch:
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


def best_epoch(curve: Curve, min_gain: float = MIN_GAIN) -> int:
    """The last epoch at which the quality rose by more than noise."""
    best = min(curve)
    for epoch, quality in curve.items():
        if quality > min_gain * curve[best]:
            best = epoch
    return best


def has_stalled(curve: Curve, min_gain: float = MIN_GAIN) -> bool:
    best = best_epoch(curve, min_gain)
    return sum(epoch > best for epoch in curve) >= max(PATIENCE, len(curve) // 4)


def trails(curve: Curve, rival: Curve) -> bool:
    """Whether a training is well behind where its rival was at the same epoch.

    Optuna's median and percentile pruners allow no margin, so they also stop the slow starters
    that would have won.
    """
    reached = max((quality for epoch, quality in rival.items() if epoch <= max(curve)), default=0)
    return len(curve) >= PATIENCE and max(curve.values()) < TRAILING_SHARE * reached


def new_average(network: Network) -> Network:
    """A copy to hold the running average that is served, or the network if it is too large."""
    size = sum(weights.numel() for weights in network.parameters())
    return copy.deepcopy(network) if size <= MAX_AVERAGED_WEIGHTS else network


@torch.no_grad()
def update_average(average: Network, network: Network, number: int) -> None:
    """Move the average towards the network's weights. Updates are numbered from 1."""
    if average is not network:
        share = (AVERAGING + 1) / (number + AVERAGING)
        pairs = zip(average.state_dict().values(), network.state_dict().values(), strict=True)
        for mean, weights in pairs:
            if mean.is_floating_point():
                mean.lerp_(weights, share)
            else:
                mean.copy_(weights)


class Checkpoint:
    """A training's state on disk, for it to resume from. With no `path`, nothing is kept."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._due = time.monotonic() + SECONDS_BETWEEN_SAVES

    def load(self) -> dict[str, Any] | None:
        if self.path is None or not self.path.exists():
            return None
        try:
            state: dict[str, Any] = torch.load(self.path, "cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
            log.warning("The checkpoint %s is damaged, so training starts over.", self.path)
            return None
        return state

    def is_due(self, finished: bool) -> bool:
        """A finished training is saved if it was long enough to be saved before."""
        return self.path is not None and (
            time.monotonic() >= self._due or (finished and self.path.exists())
        )

    def save(self, state: dict[str, Any]) -> None:
        assert self.path is not None
        started = time.monotonic()
        try:
            with replacing(self.path) as file:
                torch.save(state, file)
        except (StoreError, RuntimeError) as error:  # PyTorch's own, on a full disk
            log.warning("Training goes on without checkpoints (%s).", first_line(error))
            self.path = None
        taken = time.monotonic() - started
        self._due = time.monotonic() + max(SECONDS_BETWEEN_SAVES, taken / MAX_SAVING_SHARE)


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
