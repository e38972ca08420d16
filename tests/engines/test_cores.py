import os
from unittest.mock import patch

import psutil
import pytest

from gateway.engines.cores import usable_cores

SIBLINGS = {
    f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list": f"{cpu % 4},{cpu % 4 + 4}"
    for cpu in range(8)
}
CAPACITIES = {
    f"sys/devices/system/cpu/cpu{cpu}/cpu_capacity": capacity
    for cpu, capacity in enumerate(["414", "870", "870", "1024"])
}
V1 = "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_"


@pytest.mark.parametrize(
    ("cpus", "files", "expected"),
    [
        (range(8), SIBLINGS, 4),
        ([0, 4, 1], SIBLINGS, 2),
        (range(8), {}, 8),
        (range(12), SIBLINGS | {"sys/devices/cpu_atom/cpus": "8-10,11"}, 4),
        ([8, 9], {"sys/devices/cpu_atom/cpus": "8-11"}, 2),
        (range(4), CAPACITIES, 3),
        (range(8), {"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "max 100000"}, 8),
        (range(8), {"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/cpu.max": "250 100"}, 2),
        (range(8), {"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "50 100"}, 1),
        (
            range(8),
            {"proc/self/cgroup": "3:cpu,cpuacct:/x", V1 + "quota_us": "3", V1 + "period_us": "1"},
            3,
        ),
    ],
)
def test_cores_follow_topology_affinity_and_quota(tmp_path, monkeypatch, cpus, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(cpus), raising=False)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == expected


def test_without_affinity_as_on_macos(monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 12 if logical else 6)
    for said, expected in [(b"4\n", 4), (b"", 6)]:  # an Intel Mac has no such setting
        with patch("subprocess.run") as sysctl:
            sysctl.return_value.stdout = said
            assert usable_cores() == expected
