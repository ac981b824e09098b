"""The state of a training on disk, so that an interrupted one goes on where it was."""

import pickle
import time
from pathlib import Path
from typing import Any

import torch

from recsmith.errors import StoreError, first_line
from recsmith.runtime.files import replacing
from recsmith.runtime.options import log

SECONDS_BETWEEN_SAVES = 10.0
MAX_SHARE_OF_TIME = 0.05


class Checkpoint:
    """With no `path`, it keeps nothing."""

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
        self._due = time.monotonic() + max(SECONDS_BETWEEN_SAVES, taken / MAX_SHARE_OF_TIME)
