"""Run options. They say how a job runs, apart from the settings that say what is fitted."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral
from pathlib import Path
from typing import Any, TypedDict

from recsmith.errors import SettingError, suggest
from recsmith.runtime.urls import Url, is_url

log = logging.getLogger("recsmith")

ENGINES = ("optuna", "ray")


def option(default: Any, meaning: str) -> Any:
    """A dataclass field that the command line shows as a flag."""
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True, kw_only=True)
class Run:
    seed: int = option(0, "Seed of every random choice.")
    threads: int | None = option(None, "CPU threads; all by default.")
    device: str = option("auto", "auto, cpu, cuda or cuda:N.")
    progress: bool = option(True, "Show progress bars in a terminal.")

    checkpoints: Path | None = option(
        None, "A folder where trainings and searches keep their state, to resume from."
    )
    engine: str = option("optuna", "optuna is this process; ray spreads the work.")
    address: str | None = option(None, "Of a Ray cluster; by default, a private one here.")
    trial_cpus: int = option(1, "CPUs for each trial or task on Ray.")
    trial_gpus: float = option(0.0, "GPUs for each, which may be a part of one.")

    @staticmethod
    def of(options: Mapping[str, Any]) -> "Run":
        require_known(options, Run)
        return Run(**options)

    def __post_init__(self) -> None:
        require_count("seed", self.seed, least=0)
        if self.threads is not None:
            require_count("threads", self.threads)
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(self.device)):
            raise SettingError(f"device must be auto, cpu, cuda or cuda:N, not {self.device!r}.")
        if isinstance(self.checkpoints, Url) or is_url(self.checkpoints):
            raise SettingError("Checkpoints are kept on this machine; name a folder, not a URL.")
        if self.engine not in ENGINES:
            raise SettingError(
                f"There is no engine {self.engine!r}; {suggest(str(self.engine), ENGINES)}"
            )
        require_count("trial_cpus", self.trial_cpus)
        if not (isinstance(self.trial_gpus, int | float) and 0 <= self.trial_gpus < 1000):
            raise SettingError(
                f"trial_gpus must be a number of 0 or more, not {self.trial_gpus!r}."
            )
        if self.engine != "ray" and (self.address or self.trial_cpus > 1 or self.trial_gpus):
            raise SettingError(
                "--address, --trial-cpus and --trial-gpus are for Ray; add --engine ray."
            )


class RunOptions(TypedDict, total=False):
    """The fields of `Run` as keyword arguments."""

    seed: int
    threads: int | None
    device: str
    progress: bool
    checkpoints: Path | None
    engine: str
    address: str | None
    trial_cpus: int
    trial_gpus: float


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)) or int(value) < least:
        raise SettingError(f"{name} must be a whole number of {least} or more, not {value!r}.")


def require_known(names: Iterable[str], options: Any) -> None:
    """Each name must be a field of the dataclass `options`."""
    known = [each.name for each in fields(options)]
    for name in names:
        if name not in known:
            raise SettingError(f"There is no option {name!r}; {suggest(name, known)}")
