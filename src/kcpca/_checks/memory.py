"""Refuses at once what cannot fit."""

import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

PROCESS, CGROUPS = Path("/proc/self"), Path("/sys/fs/cgroup")


def usable_memory() -> int:
    """The bytes that the process may use: the machine's, unless a cgroup or `ulimit` says less."""
    return min([_resident_limit(), *_room_under_ulimits()])


def check_memory(n_bytes: float, what: str, way_out: str) -> None:
    if n_bytes > 1e8 and n_bytes > (limit := usable_memory()):
        raise MemoryError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB, and this process may use "
            f"{limit / 1e9:,.1f} GB. {way_out}"
        )


@cache
def _resident_limit() -> int:
    from psutil import virtual_memory  # slow to import, and a small product never asks

    return min([virtual_memory().total, *_cgroup_limits()])


def _cgroup_limits() -> Iterator[int]:
    """Of our cgroup and of each above it. In a container, only the topmost may be visible."""
    for line in _read(PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # versions 1 and 2
        group = PurePosixPath(path.lstrip("/"))
        for folder in group, *group.parents:
            if (limit := _read(CGROUPS / controllers / folder / name)).isdigit():
                yield int(limit)


def _room_under_ulimits() -> Iterator[int]:
    """These count address space, of which libraries and stacks have taken much."""
    if sys.platform != "linux":  # elsewhere they are missing, or do not cover large arrays
        return
    import resource

    for kind, column in (resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            pages = _read(PROCESS / "statm").split()
            yield max(0, limit - int(pages[column]) * resource.getpagesize()) if pages else limit


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:  # not Linux, or no such limit
        return ""
