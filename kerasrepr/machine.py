"""The memory and cores that this process may use, which Docker, Kubernetes and Slurm limit by cgroups."""

import ctypes
import math
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

_PROCESS = Path("/proc/self")


def memory_limit() -> int:
    """Return the most bytes that this process could ever hold: the machine's, or a cgroup's if lower."""
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _memory_budgets())])


def free_memory() -> int:
    """Return how many more bytes this process can take now."""
    left = (max(0, limit - used) for limit, used in _memory_budgets())
    return min([psutil.virtual_memory().available, *left])


def cores() -> int:
    """Return the number of cores that this process may use, by its affinity and any quota of CPU time."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _cgroups("cpu"):
        quota = _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(quota) == 2:  # otherwise the quota is "max" or -1
            allowed = min(allowed, math.ceil(quota[0] / quota[1]))
    return allowed


def keep_freed_memory() -> None:
    """Have glibc keep freed memory for the next training step, rather than fault it in again.

    TensorFlow's input pipeline tells it to keep almost none, which costs a twentieth of each step.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, mallopt = -1, -3, ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**29)
        mallopt(mmap_threshold, 2**25)


def _memory_budgets() -> Iterator[tuple[int, int]]:
    """Yield each cgroup's limit, and its use less the cached files that the kernel drops to make room."""
    for group in _cgroups("memory"):
        if limits := _numbers(group / "memory.max", group / "memory.high", group / "memory.limit_in_bytes"):
            used = sum(_numbers(group / "memory.current", group / "memory.usage_in_bytes"))
            counts = dict(line.split() for line in _lines(group / "memory.stat"))
            cached = sum(
                int(counts.get(f"total_{kind}", counts.get(kind, 0)))  # v1 counts nested groups in total_
                for kind in ("active_file", "inactive_file")
            )
            yield min(limits), max(0, used - cached)


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroups, v1 or v2, and of those above, whose limits bind it too."""
    own = {}
    for line in _lines(_PROCESS / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _lines(_PROCESS / "mountinfo"):
        fields = line.split(" ")
        kind, _, options = fields[-3:]
        if kind in own and (kind == "cgroup2" or controller in options.split(",")):
            top, mount = map(_unescaped, fields[3:5])  # a container mounts only its own part of the tree
            if own[kind].is_relative_to(top):
                below = own[kind].relative_to(top)
                yield from (Path(mount, group) for group in (below, *below.parents))


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def _numbers(*files: Path) -> list[int]:
    return [int(word) for file in files for line in _lines(file) for word in line.split() if word.isdigit()]


def _lines(file: Path) -> list[str]:
    """Each version of cgroups has only some of these files, and other systems have none."""
    try:
        return [os.fsdecode(line) for line in file.read_bytes().splitlines()]
    except OSError:
        return []
