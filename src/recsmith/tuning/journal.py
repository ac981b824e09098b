"""Finished trials in Optuna's journal storage, so that an interrupted search can resume."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import optuna
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import FrozenTrial
from xxhash import xxh3_64_hexdigest

from recsmith.data.fingerprint import checkpoint_key
from recsmith.runtime.options import log
from recsmith.tuning.space import Space
from recsmith.tuning.trial import TrialRunner, create_study


class Journal:
    """A file with a study for each space. Only the same data, split, seed and metric find it.

    Searches run in memory and add each trial here once it has a result. So the file never has a
    running or failed trial, and losing it costs only a warning. With no folder, nothing is kept.
    """

    def __init__(self, runner: TrialRunner, folder: Path | None) -> None:
        self.path: Path | None = None
        self._storage: JournalStorage | None = None
        self._failed = False
        if folder is not None:
            evaluator, seed = runner.evaluator, runner.context.run.seed
            task = [checkpoint_key(evaluator.split), evaluator.repeats, runner.k, runner.shape]
            metric, values = evaluator.objective.metric, evaluator.objective.values
            worth = values and xxh3_64_hexdigest(values.of(evaluator.items).tobytes())
            key = json.dumps([*task, metric, worth, seed, version("recsmith")])
            self.path = Path(folder) / f"studies-{xxh3_64_hexdigest(key.encode())}.jsonl"

    def read(self, space: Space) -> list[FrozenTrial]:
        """The trials that earlier runs finished in this space."""
        with self._warning_on_failure():
            if self._keeps(space) and self.path is not None and self.path.exists():
                storage = self._open()
                if (name := _study_name(space)) in optuna.get_all_study_names(storage):
                    return optuna.load_study(study_name=name, storage=storage).trials
        return []

    def write(self, space: Space, trial: FrozenTrial) -> None:
        if self._keeps(space):
            with self._warning_on_failure():
                name, storage = _study_name(space), self._open()
                create_study(storage=storage, study_name=name, load_if_exists=True).add_trial(trial)

    def discard(self) -> None:
        if self.path is not None:
            with suppress(OSError):  # the folder holds something else, or cannot be written
                self.path.unlink(missing_ok=True)
                self.path.parent.rmdir()

    def _keeps(self, space: Space) -> bool:
        """A model that cannot be saved wraps a user's object, which may change between runs."""
        return self.path is not None and not self._failed and space.start.savable

    def _open(self) -> JournalStorage:
        assert self.path is not None
        if self._storage is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if self.path.exists():
                _drop_damaged_tail(self.path)
            file = str(self.path)
            self._storage = JournalStorage(JournalFileBackend(file, _NoLock(file)))
        return self._storage

    @contextmanager
    def _warning_on_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, LookupError, TypeError) as error:  # the disk, or the content
            log.warning("Going on without keeping trials in %s (%s).", self.path, error)
            self._failed = True


class _NoLock(JournalFileOpenLock):
    """Each record is one append, and a lock file left by a kill would stall the next run."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def _drop_damaged_tail(path: Path) -> None:
    """Optuna cannot read what is appended after a line that a kill or a full disk cut short."""
    content, sound = path.read_bytes(), 0
    with suppress(ValueError):
        for line in content.split(b"\n")[:-1]:
            json.loads(line)
            sound += len(line) + 1
    if sound < len(content):
        with path.open("r+b") as file:
            file.truncate(sound)


def _study_name(space: Space) -> str:
    return xxh3_64_hexdigest(repr(space).encode())
