"""How many compute threads this process can keep busy."""

import os
from pathlib import Path

import psutil


def usable_cores(root: Path = Path("/")) -> int:
    """Physical cores within the process's CPU affinity and its container's quota.

    Compute threads wait for one another many times a token, so one too many slows them all.
    """
    if not hasattr(os, "sched_getaffinity"):  # macOS has neither affinity nor cgroups
        return psutil.cpu_count(logical=False) or 1
    cores = {
        _read(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or cpu
        for cpu in os.sched_getaffinity(0)
    }
    return max(1, min([len(cores), *_quotas(root)]))


def _quotas(root: Path) -> list[int]:
    """Whole CPUs allowed by the process's cgroup and by each one above it."""
    quotas = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            match " ".join(_read(folder / name) for name in files).split():
                case [quota, period] if quota.isdigit():  # no limit reads "max" or -1
                    quotas.append(int(quota) // int(period))
    return quotas


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
