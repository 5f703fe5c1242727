"""The cores and memory that this process may use. In a container or a batch job, the host's figures are too high."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_MEMBERSHIPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> int:
    """Those of its affinity, as far as a quota lets it keep them busy."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *_quotas()])


def free_memory() -> int:
    import psutil

    capped = *_numbers("", "memory.max"), *_numbers("memory", "memory.limit_in_bytes")
    return min([int(psutil.virtual_memory().available), *(size for (size,) in capped)])


@functools.cache
def _quotas() -> list[int]:
    pairs = *_numbers("", "cpu.max"), *_numbers("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return [math.ceil(quota / period) for quota, period in pairs if quota > 0]


def _numbers(controller: str, *files: str) -> Iterator[list[int]]:
    """What the files hold in each control group round this process, where that is a limit. "" is version 2."""
    with contextlib.suppress(OSError):
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = PurePosixPath(path.lstrip("/"))
                for folder in (_GROUPS / controller / group for group in (own, *own.parents)):
                    with contextlib.suppress(OSError, ValueError):
                        yield [int(word) for file in files for word in (folder / file).read_text().split()]
