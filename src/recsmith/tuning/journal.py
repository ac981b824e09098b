"""Finished trials on disk, a line each, so that an interrupted search goes on where it was."""

import json
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from recsmith.data.fingerprint import checkpoint_key
from recsmith.runtime.options import log
from recsmith.tuning.search import Asked, Search
from recsmith.tuning.trial import Trial, TrialRunner


class Journal:
    """Only the same data, split, seed and k find it again. With no folder, it keeps nothing."""

    def __init__(self, runner: TrialRunner, folder: Path | None) -> None:
        self.path: Path | None = None
        if folder is not None:
            task = [
                checkpoint_key(runner.evaluator.split),
                runner.evaluator.repeats,
                runner.k,
                runner.shape,
            ]
            key = json.dumps([*task, runner.context.run.seed, version("recsmith")])
            self.path = Path(folder) / f"trials-{xxh3_64_hexdigest(key.encode())}.jsonl"

    def recall(self, searches: Sequence[Search]) -> float:
        """Give each search its earlier trials, and return the seconds that they took."""
        by_space = {_key(search): search for search in searches}
        lines = self.path.read_bytes().splitlines() if self.path and self.path.exists() else []
        for line in lines:
            with suppress(ValueError, LookupError, TypeError):  # a line cut short, or another's
                space, parameters, trial = json.loads(line)
                search = by_space[space]
                search.recall(parameters, Trial.from_dict(type(search.space.start), trial))
        if trials := sum(search.started for search in searches):
            log.info("Resuming after %s finished trials.", f"{trials:,}")
        return sum(search.seconds for search in searches)

    def write(self, search: Search, asked: Asked, trial: Trial) -> None:
        """A trial that failed may do better another time, and a user's object may have changed."""
        if self.path is not None and trial.quality is not None and trial.model.savable:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with self.path.open("a") as file:
                    file.write(
                        "\n" + json.dumps([_key(search), asked.ticket.params, trial.to_dict()])
                    )
            except OSError as error:
                log.warning("Going on without keeping trials in %s (%s).", self.path, error)
                self.path = None

    def discard(self) -> None:
        if self.path is not None:
            with suppress(OSError):  # the folder holds something else, or cannot be written
                self.path.unlink(missing_ok=True)
                self.path.parent.rmdir()


def _key(search: Search) -> str:
    return xxh3_64_hexdigest(repr(search.space).encode())
