"""A probe that crashes or hangs. Here it is a script, which does what each question says."""

import asyncio
import os
import sys

import pytest

from gateway import GatewayError, ModelEntry
from gateway.config.file import SHIPPED_CONFIG, load_config
from gateway.sessions import catalogue, probe
from gateway.sessions.catalogue import Catalogue

SCRIPT = """
import json, os, sys, time
from pathlib import Path

folder, subject = Path(sys.argv[1]), sys.argv[2]
with (folder / "pids").open("a") as pids:
    print(os.getpid(), file=pids)
for line in sys.stdin.read().splitlines():
    name = line if subject == "engines" else json.loads(line)["id"]
    if (folder / f"{name}.crash").exists():
        os._exit(139)
    if (folder / f"{name}.hang").exists():
        time.sleep(60)
    engine = {"name": name, "backends": ["cpu"]}
    model = {"context": 7, "settings": {"words": "long " * 20_000}}
    print(json.dumps(engine if subject == "engines" else model), flush=True)
"""
ENTRIES = [ModelEntry(id=name, source=f"owner/{name}") for name in "abc"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    command = [sys.executable, "-S", "-c", SCRIPT, str(tmp_path)]
    monkeypatch.setattr(probe, "python_module", lambda _: command)
    monkeypatch.setattr(probe, "engine_names", lambda: ["first", "second"])
    return tmp_path


def pids(folder):
    return list(map(int, (folder / "pids").read_text().split()))


async def contexts(known):
    return [details and details.context for details in await known.describe(ENTRIES)]


def test_a_crashed_search_for_devices_is_tried_again_and_a_good_one_is_kept(folder):
    async def run():
        known = Catalogue()
        (folder / "second.crash").touch()
        with pytest.raises(GatewayError, match=r"crashed.* the engine second") as failure:
            await known.engines()
        assert failure.value.code == "probe_failed"
        (folder / "second.crash").unlink()
        return [*await asyncio.gather(known.engines(), known.engines()), await known.engines()]

    assert [list(engines) for engines in asyncio.run(run())] == [["first", "second"]] * 3
    assert len(pids(folder)) == 2


def test_a_search_that_hangs_is_killed(folder, monkeypatch):
    started, start = [], asyncio.create_subprocess_exec

    async def noted(*command, **options):
        started.append(await start(*command, **options))
        return started[-1]

    monkeypatch.setattr(asyncio, "create_subprocess_exec", noted)
    monkeypatch.setattr(probe, "ANSWER_SECONDS", 0.2)
    (folder / "first.hang").touch()
    with pytest.raises(GatewayError, match=r"took over 0\.2 s, in the engine first"):
        asyncio.run(Catalogue().engines())
    with pytest.raises(ProcessLookupError):
        os.kill(started[0].pid, 0)


@pytest.mark.parametrize(("retry_seconds", "later"), [(60, None), (0, 7)])
def test_a_model_that_crashes_the_probe_hides_no_other(folder, monkeypatch, retry_seconds, later):
    async def run():
        known = Catalogue()
        (folder / "b.crash").touch()
        assert await contexts(known) == [7, None, 7]
        (folder / "b.crash").unlink()
        assert await contexts(known) == [7, later, 7]
        known.forget_missing()
        assert await contexts(known) == [7, 7, 7]

    monkeypatch.setattr(catalogue, "RETRY_SECONDS", retry_seconds)
    asyncio.run(run())
    assert len(pids(folder)) == 3


@pytest.mark.parametrize(
    ("need", "model"), [("chat", "qwen3"), ("embedding", "minilm"), ("rerank", "minilm-reranker")]
)
def test_each_route_has_a_shipped_model_before_any_is_downloaded(monkeypatch, need, model):
    async def nothing_is_pulled(entries):
        return [None] * len(entries)

    monkeypatch.setattr(catalogue, "probe_models", nothing_is_pulled)
    assert asyncio.run(Catalogue().model_for(load_config(SHIPPED_CONFIG), None, need)).id == model
