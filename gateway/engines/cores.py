"""How many compute threads this process can keep busy."""

import os
import subprocess
from pathlib import Path

import psutil


def usable_cores(root: Path = Path("/")) -> int:
    """Count the physical performance cores within the CPU affinity and the container's quota.

    Compute threads wait for one another many times a token, so one too many, or one on an
    efficiency core, slows them all.
    """
    if not hasattr(os, "sched_getaffinity"):  # macOS has neither affinity nor cgroups
        return _apple_performance_cores() or psutil.cpu_count(logical=False) or 1
    allowed = os.sched_getaffinity(0)
    cores = {
        _read(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or cpu
        for cpu in allowed - _efficiency_cpus(root, allowed) or allowed
    }
    return max(1, min([len(cores), *_quotas(root)]))


def _apple_performance_cores() -> int:
    command = ["/usr/sbin/sysctl", "-n", "hw.perflevel0.physicalcpu"]
    try:
        return int(subprocess.run(command, capture_output=True, check=False).stdout)
    except (OSError, ValueError):
        return 0


def _efficiency_cpus(root: Path, cpus: set[int]) -> set[int]:
    """Return the efficiency CPUs. Intel lists them, and ARM's have under half the top capacity."""
    found: set[int] = set()
    for kind in ("cpu_atom", "cpu_lowpower"):
        for span in filter(None, _read(root / f"sys/devices/{kind}/cpus").split(",")):
            first, _, last = span.partition("-")
            found.update(range(int(first), int(last or first) + 1))
    folder = root / "sys/devices/system/cpu"
    capacities = {cpu: int(_read(folder / f"cpu{cpu}/cpu_capacity") or 0) for cpu in cpus}
    return found | {cpu for cpu in cpus if 2 * capacities[cpu] < max(capacities.values())}


def _quotas(root: Path) -> list[int]:
    """Return the whole CPUs allowed by the process's cgroup and by each one above it."""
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
