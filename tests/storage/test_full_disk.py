"""Real SQLite with no room to write. The stories are in full_disk.py."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

STORIES = [sys.executable, "-m", "tests.storage.full_disk"]


def run(command):
    return subprocess.run(
        command, capture_output=True, text=True, timeout=60, cwd=Path(__file__).parents[2]
    )


@pytest.fixture
def on_small_disk(tmp_path):
    """What to put before a command, so that it alone sees a disk of 6 MB at tmp_path."""
    mount = 'mount -t tmpfs -o size=6m tmpfs "$0" && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
    if not shutil.which("unshare") or run([*prefix, "true"]).returncode:
        pytest.skip("needs Linux's user namespaces, to mount a small disk without privileges")
    return prefix


@pytest.mark.parametrize("story", ["delete", "restart", "expire"])
def test_text_can_be_erased_from_a_full_disk(on_small_disk, tmp_path, story):
    result = run([*on_small_disk, *STORIES, story, tmp_path])
    assert result.returncode == 0, result.stderr


def test_reads_go_on_when_nothing_can_be_written(tmp_path):
    result = run([*STORIES, "no_writes", tmp_path])
    assert result.returncode == 0, result.stderr
