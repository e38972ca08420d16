"""The server's end of a worker process."""

import asyncio
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Self

from gateway.sessions import protocol

KILL_AFTER_SECONDS = 5


def python_module(name: str) -> list[str]:
    """The command that runs a module. -P keeps the working folder's files from being imported."""
    return [sys.executable, "-P", "-m", name]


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

    @classmethod
    async def start(cls) -> Self:
        ours, theirs = socket.socketpair()
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *python_module("gateway.sessions.worker"),
                str(theirs.fileno()),
                stdin=asyncio.subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the server, which then closes its workers
            )
        return cls(process, *await asyncio.open_unix_connection(sock=ours))

    def send(self, message: protocol.ToWorker) -> None:
        if not self._writer.is_closing():
            self._writer.write(protocol.frame(message))

    async def replies(self) -> AsyncIterator[protocol.FromWorker]:
        """The worker's messages, until either side hangs up."""
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                header = await self._reader.readexactly(protocol.HEADER.size)
                (size,) = protocol.HEADER.unpack(header)
                yield protocol.decode_reply(await self._reader.readexactly(size))

    def hang_up(self) -> None:
        self._writer.transport.abort()

    async def stop(self) -> str:
        """Wait until the process is gone, and say how it ended."""
        self.hang_up()
        try:
            status = await asyncio.wait_for(self._process.wait(), KILL_AFTER_SECONDS)
        except TimeoutError:
            self._process.kill()
            status = await self._process.wait()
        if status < 0:
            return f"was ended by signal {-status} ({signal.strsignal(-status)})"
        return f"exited with status {status}"
