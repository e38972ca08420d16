import re
import subprocess
import sys

import pytest

from gateway.sessions.process import worker_environment


@pytest.mark.parametrize(
    ("chosen", "spins"),
    [({}, 1000), ({"GOMP_SPINCOUNT": "7"}, 7), ({"OMP_WAIT_POLICY": "passive"}, 0)],
)
def test_compute_threads_spin_briefly_unless_the_operator_chooses(monkeypatch, chosen, spins):
    for name in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {**chosen, "OMP_DISPLAY_ENV": "verbose"}.items():
        monkeypatch.setenv(name, value)
    command = [sys.executable, "-c", "import llama_cpp"]
    run = subprocess.run(
        command, env=worker_environment(), capture_output=True, text=True, check=True
    )
    if not (shown := re.search(r"GOMP_SPINCOUNT = '(\d+)'", run.stderr)):
        pytest.skip("this llama.cpp is built without libgomp")
    assert int(shown[1]) == spins


def test_workers_get_huge_pages_unless_the_operator_tunes_glibc(monkeypatch):
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    assert "hugetlb=1" in worker_environment()["GLIBC_TUNABLES"]
    monkeypatch.setenv("GLIBC_TUNABLES", "")
    assert worker_environment()["GLIBC_TUNABLES"] == ""
