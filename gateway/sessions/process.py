"""The server's end of a worker process."""

import asyncio
import math
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Self

from gateway.sessions import protocol

KILL_AFTER_SECONDS = 5
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


def python_module(name: str) -> list[str]:
    """Return the command that runs a module. -P prevents imports from the working folder."""
    return [sys.executable, "-P", "-m", name]


def worker_environment() -> dict[str, str]:
    """Return an environment in which compute threads spin only briefly, unless the operator chose.

    They meet hundreds of times a token. At libgomp's default, when another process takes a core,
    the thread that waits spins through a time slice each time, and a token can take seconds.

    glibc also asks for huge pages, which spare the weights and the caches most TLB misses and
    page faults.
    """
    brief_spin = {} if "OMP_WAIT_POLICY" in os.environ else {"GOMP_SPINCOUNT": "1000"}
    return {**brief_spin, **HUGE_PAGES, **os.environ}


class WorkerProcess:
    def __init__(
        self,
        process: asyncio.subprocess.Process,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self.pid = process.pid
        self._process = process
        self._reader = reader
        self._writer = writer
        self.patience = math.inf
        """The seconds of silence after which the worker counts as hung, and is killed."""
        self._silence = 0
        self._hung = False
        self._watchdog = asyncio.create_task(self._watch())

    @classmethod
    async def start(cls) -> Self:
        ours, theirs = socket.socketpair()
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *python_module("gateway.sessions.worker"),
                str(theirs.fileno()),
                stdin=asyncio.subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=worker_environment(),
                start_new_session=True,  # Ctrl-C is for the server, which then closes its workers
            )
        return cls(process, *await asyncio.open_unix_connection(sock=ours))

    def send(self, message: protocol.ToWorker) -> None:
        if not self._writer.is_closing():
            self._writer.write(protocol.frame(message))

    async def replies(self) -> AsyncIterator[protocol.FromWorker]:
        """Yield the worker's messages, until either side hangs up."""
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                header = await self._reader.readexactly(protocol.HEADER.size)
                (size,) = protocol.HEADER.unpack(header)
                body = await self._reader.readexactly(size)
                self._silence = 0
                yield protocol.decode_reply(body)

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        """Suspend the watchdog while the worker is waiting for the server."""
        patience, self.patience = self.patience, math.inf
        yield
        self.patience, self._silence = patience, 0

    async def stop(self) -> str:
        """Wait until the process is gone, and say how it ended."""
        self._watchdog.cancel()
        self._writer.transport.abort()
        try:
            status = await asyncio.wait_for(self._process.wait(), KILL_AFTER_SECONDS)
        except TimeoutError:
            with suppress(ProcessLookupError):
                self._process.kill()
            status = await self._process.wait()
        if self._hung:
            return f"gave no sign of life for {self.patience:g} seconds, and was killed"
        if status < 0:
            return f"was ended by signal {-status} ({signal.strsignal(-status)})"
        return f"exited with status {status}"

    async def _watch(self) -> None:
        while self._silence <= self.patience:  # ticks, since a suspended machine is no hang
            await asyncio.sleep(1)
            self._silence += 1
        self._hung = True
        with suppress(ProcessLookupError):
            self._process.kill()
        self._writer.transport.abort()
