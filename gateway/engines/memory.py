"""How much memory this machine has for a model, or its container if that is less."""

import re
from dataclasses import dataclass
from pathlib import Path

import psutil

SHARED_BACKENDS = ("cpu", "metal")  # their memory is the machine's
CONTAINERS = [  # the file of the limit, and the counts of what cannot be given back
    ("sys/fs/cgroup/memory.max", "anon", "file_mapped"),
    ("sys/fs/cgroup/memory/memory.limit_in_bytes", "total_rss", "total_mapped_file"),
]


@dataclass(frozen=True)
class Memory:
    free: int
    total: int


def host_memory(root: Path = Path("/")) -> Memory:
    """Measure the memory. Mapped files count as used, as other models' weights are among them."""
    machine = psutil.virtual_memory()
    free = machine.available - 1024 * _count(root / "proc/meminfo", "Mapped:")
    total = machine.total
    for name, *kinds in CONTAINERS:
        if limit := _count(root / name, ""):
            used = sum(_count((root / name).with_name("memory.stat"), kind) for kind in kinds)
            free, total = min(free, limit - used), min(total, limit)
    return Memory(max(free, 0), total)


def _count(file: Path, label: str) -> int:
    found = re.search(rf"^{label}\s*(\d+)", file.read_text(), re.M) if file.exists() else None
    return int(found[1]) if found else 0
