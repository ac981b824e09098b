"""What the process may still allocate, so that a job too large is refused before it starts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from recsmith.errors import TooLargeError

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
# Asking takes longer than allocating this much.
NEGLIGIBLE_BYTES = 32 << 20
# BLAS and the compiler end the process when they get no memory, so this much is left to them.
ULIMIT_RESERVE = 128 << 20


def available_bytes() -> int:
    """The least room left under the machine's memory, the cgroup limits and the ulimits."""
    return max(0, min(psutil.virtual_memory().available, *_cgroup_room(), *_ulimit_room(), 2**62))


def fits(size: float) -> bool:
    return size <= NEGLIGIBLE_BYTES or size <= available_bytes()


def require_memory(size: float, job: str, advice: str) -> None:
    if not fits(size):
        raise TooLargeError(
            f"{job} needs {_gigabytes(size)} of memory and "
            f"{_gigabytes(available_bytes())} is available; {advice}."
        )


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.{1 if size >= 1e9 else 2}f} GB"


def _ulimit_room() -> Iterator[int]:
    if not psutil.LINUX:
        return
    process = psutil.Process()
    used = process.memory_info()
    for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        limit, _ = process.rlimit(kind)
        if limit != psutil.RLIM_INFINITY:
            yield limit - taken - ULIMIT_RESERVE


def _cgroup_room() -> Iterator[int]:
    if not CGROUP_MEMBERSHIP.exists():
        return
    for line in CGROUP_MEMBERSHIP.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers == "":
            names = "memory.max", "memory.current", "inactive_file"
        elif controllers == "memory":
            names = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"
        else:
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            with suppress(OSError, ValueError, KeyError):  # this level sets no limit
                yield _group_room(CGROUP_ROOT / controllers / level, *names)


def _group_room(folder: Path, limit: str, usage: str, reclaimable: str) -> int:
    stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    taken = int((folder / usage).read_text()) - int(stats[reclaimable])
    return int((folder / limit).read_text()) - taken
