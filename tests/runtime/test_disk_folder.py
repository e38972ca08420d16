import json
import os
import time

import pytest

from gateway.runtime.kv.disk.files import write_block
from gateway.runtime.kv.disk.folder import EVERYTHING, PrefixFolder
from gateway.runtime.kv.tier import Block, block_name
from gateway.runtime.sequence import Origin

NOW = time.time()
ROOT = Block("root")


@pytest.fixture
def folder(tmp_path):
    return PrefixFolder(tmp_path / "prefixes")


def write(folder, token, parent=ROOT, *, model="a", left=1000, unused=0, conversation=""):
    block = Block(block_name(parent.name, parent.end, [token]), parent, parent.end, [token])
    data = memoryview(bytes(1000))
    write_block(folder.path / model, block, data, expires=NOW + left, origin=Origin(conversation))
    os.utime(folder.path / model / block.name, (NOW - unused, NOW - unused))
    return block


def names(folder):
    return {path.name for path in folder.path.glob("*/*")}


def test_the_sweep_takes_expired_files_then_the_least_used_of_any_model(folder):
    write(folder, 1, left=-1)
    write(folder, 2, model="b", unused=30)
    kept = [write(folder, 3, unused=1), write(folder, 4, model="b", unused=2)]
    folder.sweep(max_bytes=2500)
    assert names(folder) == {block.name for block in kept}


def test_only_our_own_files_are_ever_deleted(folder):
    ours = folder.path / "a" / write(folder, 1).name
    foreign = {"notes.txt": b"mine", "f" * 64: b"{}\n", "tmp1": b"", "a.bak": ours.read_bytes()}
    for name, content in {**foreign, "tmp-killed": ours.read_bytes()[:-5]}.items():
        ours.with_name(name).write_bytes(content)
        os.utime(ours.with_name(name), (0, 0))
    folder.sweep(max_bytes=0)
    folder.erase({EVERYTHING: time.time()})
    assert names(folder) == set(foreign)


@pytest.mark.parametrize(("days", "left"), [(6, 1), (8, 0)])
def test_a_file_of_format_1_goes_a_week_after_its_write(folder, days, left):
    path = folder.path / "a" / write(folder, 1).name
    header = {"format": 1, "parent": "root", "start": 0, "tokens": [1], "size": 0, "checksum": 0}
    path.write_text(json.dumps(header) + "\n")
    os.utime(path, (NOW, NOW - days * 86_400))
    folder.sweep()
    assert len(names(folder)) == left


def test_erasing_takes_a_conversation_and_what_goes_on_from_it(folder):
    shared = write(folder, 1)
    write(folder, 3, write(folder, 2, shared, conversation="gone"), conversation="later")
    other = write(folder, 4, shared, conversation="other")
    assert folder.erase({"gone": time.time()}) == 2
    assert names(folder) == {shared.name, other.name}
    assert folder.erased_at(["gone"]) > NOW > folder.erased_at(["other"])


def test_a_size_counts_while_its_server_runs(folder):
    with folder.claim_size(10):
        with folder.claim_size(900):
            assert folder.claimed_size() == 900
        assert folder.claimed_size() == 10


def test_an_erasure_that_is_replayed_at_a_restart_spares_later_files(folder):
    erasure = {EVERYTHING: time.time()}
    write(folder, 1)
    assert folder.erase(erasure) == 1
    write(folder, 2)
    assert folder.erase(erasure) == 0
    assert folder.erase({EVERYTHING: time.time() + 1}) == 1
