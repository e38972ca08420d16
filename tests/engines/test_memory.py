from types import SimpleNamespace

import pytest

from gateway.engines.memory import Memory, host_memory

V2 = {"sys/fs/cgroup/memory.stat": "anon 1000\nanon_thp 5\nfile 9000\nfile_mapped 500"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, Memory(60_000, 80_000)),
        ({"proc/meminfo": "Cached: 30 kB\nMapped:    10 kB"}, Memory(49_760, 80_000)),
        (V2 | {"sys/fs/cgroup/memory.max": "max\n"}, Memory(60_000, 80_000)),
        (V2 | {"sys/fs/cgroup/memory.max": "10000\n"}, Memory(8500, 10_000)),
    ],
)
def test_free_memory_leaves_out_mapped_weights(tmp_path, monkeypatch, files, expected):
    machine = SimpleNamespace(available=60_000, total=80_000)
    monkeypatch.setattr("psutil.virtual_memory", lambda: machine)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert host_memory(tmp_path) == expected
