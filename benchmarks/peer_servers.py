"""Starts the servers that one workload compares, and gives each a client that can restart it."""

import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.peer_settings import IK_SETTINGS, OWN_MEMORY, SETTINGS, SETUPS
from benchmarks.serving import Served, gateway, running
from gateway.bench.client import Client, connect
from gateway.engines.cores import usable_cores
from gateway.sessions.process import HUGE_PAGES


@dataclass(frozen=True)
class Files:
    llama_server: Path
    gguf: Path
    template: Path | None = None
    draft_model: Path | None = None
    ik_server: Path | None = None


@dataclass(frozen=True)
class Contender(Client):
    name: str
    served: Served

    async def restart(self) -> float:
        await asyncio.to_thread(self.served.stop)
        await asyncio.to_thread(self.served.start)
        await self.warm_up()
        return time.perf_counter()


class SlotSaver(Contender):
    """Its user waits for the restore too, as the gateway's does."""

    async def restart(self) -> float:
        await self._slot("save")
        ready = await super().restart()
        await self._slot("restore")
        return ready

    async def _slot(self, action: str) -> None:
        url = f"{self.served.url}/slots/0?action={action}"
        (await self.http.post(url, json={"filename": "slot.bin"})).raise_for_status()


def copy_with_template(gguf: Path, template: Path, folder: Path) -> Path:
    copy = folder / gguf.name
    script = [sys.executable, "-m", "gguf.scripts.gguf_new_metadata"]
    arguments = [str(gguf), str(copy), "--chat-template-file", str(template), "--force"]
    done = subprocess.run([*script, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return copy


@asynccontextmanager
async def contenders(
    files: Files, workload: str, settings: list[str]
) -> AsyncIterator[list[Contender]]:
    """The gateway comes first."""
    setup, threads, gguf = SETUPS[workload], usable_cores(), files.gguf
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if workload == "follow-up" and files.template:
            gguf = copy_with_template(gguf, files.template, folder)

        entry = {"id": "model", "source": str(gguf), "threads": threads}
        entry |= {"kv_tokens": setup.kv_tokens, **setup.entry}
        entries = {"gateway": entry}
        if workload == "assist":
            drafting = entry | {"draft_model": str(files.draft_model)}
            entries = {"gateway": drafting, "gateway, no draft model": entry}
        servers = {
            name: stack.enter_context(gateway([each], **setup.top_level))
            for name, each in entries.items()
        }

        command = [str(files.llama_server), "-m", str(gguf)]
        command += ["-t", str(threads), "-c", str(setup.kv_tokens)]
        for name in settings:
            if name in IK_SETTINGS:
                ik = [str(files.ik_server), *command[1:], *IK_SETTINGS[name].split()]
                servers[name] = stack.enter_context(running(ik, **HUGE_PAGES))
                continue
            words = SETTINGS[name].split()
            flags = [word.format(folder=folder, draft_model=files.draft_model) for word in words]
            if name == "defaults":
                servers[name] = stack.enter_context(running(command))
            else:
                tuned = running(command + flags + OWN_MEMORY, **HUGE_PAGES)
                servers[name] = stack.enter_context(tuned)

        clients = []
        for name, served in servers.items():
            client = await stack.enter_async_context(connect(served.url, None, None))
            kind = SlotSaver if name.startswith("saved-slot") else Contender
            clients.append(kind(client.url, client.model, client.http, name, served))
        yield clients
