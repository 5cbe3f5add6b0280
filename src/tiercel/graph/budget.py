"""The host's cores and memory, and how much of them a run may use."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from tiercel.config.model import Footprint

# For cgroup v2 and v1: the limit, the use, and the part of that which the kernel can take back.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ("inactive_file", "active_file")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_inactive_file", "total_active_file")),
)


class Host:
    """The machine's cores and memory. In a container, they are the container's share."""

    def __init__(self, proc: Path = Path("/proc/self")) -> None:
        groups = list(_cgroups(proc))
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.cores = min([usable, *(quota for group in groups if (quota := _cpu_quota(group)))])
        physical = _meminfo("MemTotal") or _virtual_memory().total
        self._limits = [
            (limit, group / use, reclaimable)
            for group in groups
            for name, use, reclaimable in _MEMORY_FILES
            if 0 < (limit := _number(_text(group / name))) < physical
        ]
        self.memory = min([physical, *(limit for limit, _, _ in self._limits)])

    def available(self) -> int:
        """The bytes of memory that are free, or can be freed, now."""
        free = [_meminfo("MemAvailable") or _virtual_memory().available]
        for limit, use, reclaimable in self._limits:
            stat = dict(line.split()[:2] for line in _text(use.with_name("memory.stat")).splitlines())
            free.append(limit - _number(_text(use)) + sum(_number(stat.get(name, "")) for name in reclaimable))
        return min(free)


class Budget(Struct, frozen=True):
    """A footprint, in this host's numbers."""

    footprint: str
    batches: int
    workers: int
    slots: int
    """Workers at once, over all batches."""
    memory: int | None
    reserve: int | None
    threads: int | None
    nice: int

    @classmethod
    def of(cls, footprint: Footprint, host: Host) -> Budget:
        batches, workers = footprint.batches or host.cores, footprint.workers or host.cores
        slots = batches * workers if footprint.batches and footprint.workers else max(batches, workers)
        memory = footprint.memory.of(host.memory) if footprint.memory else None
        if footprint.worker_memory:
            slots = min(slots, max(1, (memory or host.memory) // max(1, footprint.worker_memory.of(host.memory))))
        return cls(
            footprint=footprint.name,
            batches=min(batches, slots),
            workers=min(workers, slots),
            slots=slots,
            memory=memory,
            reserve=footprint.reserve.of(host.memory) if footprint.reserve else None,
            threads=max(1, footprint.threads.of(host.cores)) if footprint.threads else None,
            nice=footprint.nice,
        )


def size(count: int) -> str:
    """A number of bytes, for people to read."""
    return f"{count / (1 << 30):.1f} GiB" if count >= 1 << 30 else f"{count / (1 << 20):.0f} MiB"


def _meminfo(name: str) -> int:
    """A figure from Linux, in bytes; 0 elsewhere. psutil is slow to import, and would parse the whole file."""
    fields = _text(Path("/proc/meminfo")).partition(f"{name}:")[2].split(maxsplit=1)
    return int(fields[0]) * 1024 if fields else 0


def _virtual_memory() -> Any:
    import psutil

    return psutil.virtual_memory()


def _cgroups(proc: Path) -> Iterator[Path]:
    """The folder of each control group that this process is in, and of each above it."""
    lines = (line.split(":", 2) for line in _text(proc / "cgroup").splitlines())
    places = {name: place for _, names, place in lines for name in names.split(",")}
    for line in _text(proc / "mountinfo").splitlines():
        mount, _, kind = line.partition(" - ")
        if not kind.startswith("cgroup"):
            continue
        top, folder = map(Path, mount.split()[3:5])
        names = [""] if kind.startswith("cgroup2") else {"memory", "cpu"} & set(kind.split()[2].split(","))
        for place in (Path(places[name]) for name in names if name in places):
            below = place.relative_to(top) if place.is_relative_to(top) else Path()
            yield from (folder / part for part in (below, *below.parents))


def _cpu_quota(group: Path) -> int | None:
    quota, _, period = _text(group / "cpu.max").partition(" ")
    if not period:
        quota, period = _text(group / "cpu.cfs_quota_us"), _text(group / "cpu.cfs_period_us")
    return math.ceil(_number(quota) / _number(period)) if _number(quota) and _number(period) else None


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""


def _number(text: str) -> int:
    return int(text) if text.isdigit() else 0
