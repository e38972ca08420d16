import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway import GatewayError
from gateway.weights.cache import write_once

KILLED_WRITER = """
import os, pathlib, sys
from gateway.weights.cache import write_once

def write(path):
    path.write_text("half")
    os.kill(os.getpid(), 9)

write_once(pathlib.Path(sys.argv[1]), write)
"""


def test_a_killed_writer_leaves_no_file_and_no_lock(tmp_path):
    target = tmp_path / "model.gguf"
    assert subprocess.run([sys.executable, "-c", KILLED_WRITER, target]).returncode == -9
    assert not target.exists()
    write_once(target, lambda path: path.write_text("whole"))
    assert [path.read_text() for path in tmp_path.iterdir() if path.stat().st_size] == ["whole"]


def test_simultaneous_writers_write_once(tmp_path):
    target, writes = tmp_path / "model.gguf", []

    def write(path):
        writes.append(path.write_text("half"))
        time.sleep(0.1)
        path.write_text("whole")

    def importer(_):
        write_once(target, write)
        return target.read_text()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(importer, range(4))) == {"whole"}
    assert len(writes) == 1


def test_a_failed_write_keeps_the_earlier_file(tmp_path):
    write_once(tmp_path / "old.gguf", lambda path: path.write_text("old"))
    with pytest.raises(ZeroDivisionError):
        write_once(tmp_path / "new.gguf", lambda path: path.write_text("half") / 0)
    assert [path.read_text() for path in tmp_path.iterdir() if path.stat().st_size] == ["old"]


def test_a_file_whose_sources_changed_meanwhile_is_not_kept(tmp_path):
    with pytest.raises(GatewayError, match="changed while"):
        write_once(tmp_path / "old.gguf", lambda path: path.touch(), lambda: tmp_path / "new.gguf")
    assert not list(tmp_path.glob("*.gguf"))
