"""Which device a job runs on, and what happens when a GPU fails."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from typing import TypeVar

from recsmith.errors import RecsmithError, SettingError, TooLargeError, TrainingError, first_line
from recsmith.runtime.clock import OutOfTimeError
from recsmith.runtime.extras import require_extra
from recsmith.runtime.options import log

T = TypeVar("T")


def resolve_device(name: str) -> str:
    """`auto` is a GPU if PyTorch is installed and can compute on one."""
    # Importing PyTorch takes seconds and hundreds of megabytes, which a CPU build is spared.
    if name == "cpu" or (name == "auto" and (not find_spec("torch") or "+cpu" in version("torch"))):
        return "cpu"
    if name != "auto":
        require_extra("deep", f"The device {name}")
        import torch

        if (torch.device(name).index or 0) >= torch.cuda.device_count():
            raise SettingError(f"PyTorch finds no device {name}; use --device cpu.")
        return name
    try:  # PyTorch may not fit in memory, and a GPU may be full or too old for this build of it
        import torch

        if not torch.cuda.is_available():
            return "cpu"
        torch.ones(1, device="cuda").add_(1).item()
    except Exception as error:
        _warn_once(f"The GPU cannot be used ({first_line(error)}), so the CPU does the work.")
        return "cpu"
    return "cuda"


def run_on_device(name: str, job: str, work: Callable[[str], T], if_it_fits: bool = False) -> T:
    """`work(device)`, which leaves nothing there. Under `auto`, the CPU takes over on a failure.

    With `if_it_fits`, the CPU also takes over from a device that was named and is too small.
    """
    if (device := resolve_device(name)) == "cpu":
        return work(device)
    import torch

    try:
        return work(device)
    except (RecsmithError, OutOfTimeError):
        raise
    except Exception as error:  # drivers and their libraries raise many kinds
        problem = f"{job} failed on {device} ({first_line(error)})"
        is_full = isinstance(error, torch.OutOfMemoryError)
        if name != "auto" and not (is_full and if_it_fits):
            kind = TooLargeError if is_full else TrainingError
            raise kind(f"{problem}; use --device cpu.") from error
    log.warning("%s, so it goes on on the CPU.", problem)
    return work("cpu")  # not in the handler, whose traceback keeps the failed work's memory


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
