"""One model on one backend: its load, its requests in flight and its end."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import Literal, TypeVar

from gateway.config import ModelEntry
from gateway.engines.adapter import ModelDetails, Occupancy
from gateway.errors import GatewayError
from gateway.generation import ChatRequest, Delta, Ending, Event, Failed, Finished, Request
from gateway.progress import Progress
from gateway.sessions import protocol
from gateway.sessions.capabilities import check_capabilities
from gateway.sessions.process import WorkerProcess

MAX_REQUESTS = 512  # running and waiting together

logger = logging.getLogger(__name__)

Mailbox = asyncio.Queue[protocol.Accepted | Event]
Result = TypeVar("Result", bound=Ending)


class Session:
    def __init__(self, entry: ModelEntry, backend: str, after: Awaitable[object]) -> None:
        """Start to load once `after` is done. The load outlives the request that began it."""
        self.entry = entry
        self.target = backend
        self.backend = ""
        """What the adapter says really computes. Empty until loaded, or if it cannot tell."""
        self.details = ModelDetails()
        self.occupancy = Occupancy()
        self.progress = Progress("starting")
        self.state: Literal["loading", "loaded", "unloading"] = "loading"
        self.load_error: GatewayError | None = None
        self.settled = asyncio.Event()
        """Set when the load has succeeded or failed."""
        self._worker: WorkerProcess | None = None
        self._mailboxes: dict[str, Mailbox] = {}
        self.gone = asyncio.create_task(self._run(after))

    @property
    def pid(self) -> int | None:
        return self._worker.pid if self._worker else None

    @asynccontextmanager
    async def generate(
        self, request: ChatRequest
    ) -> AsyncIterator[AsyncIterator[Delta | Finished]]:
        """Enter once the engine has accepted the request. Leaving early cancels it."""
        async with self._exchange(request) as mailbox:
            yield _events(mailbox)

    async def ask(self, request: Request, kind: type[Result]) -> Result:
        """Run a request that is answered in one event."""
        async with self._exchange(request) as mailbox:
            result = await mailbox.get()
        if isinstance(result, Failed):
            raise result.error
        assert isinstance(result, kind)
        return result

    @asynccontextmanager
    async def _exchange(self, request: Request) -> AsyncIterator[Mailbox]:
        assert self._worker
        assert self.state == "loaded"
        check_capabilities(request, self.entry, self.details)
        if len(self._mailboxes) >= MAX_REQUESTS:
            message = f"The model {self.entry.id!r} already has {MAX_REQUESTS} requests."
            raise GatewayError(message, status=429, code="queue_full", retry_after=1)
        self._worker.send(request)
        mailbox = self._mailboxes[request.id] = Mailbox()
        try:
            if isinstance(verdict := await mailbox.get(), Failed):
                raise verdict.error
            yield mailbox
        finally:
            if request.id in self._mailboxes:
                self._worker.send(protocol.Cancel(request.id))
                self._forget(request.id)

    def unload(self, *, drain: bool = True) -> None:
        """Take no more requests, and end the worker, once it has answered its own if `drain`."""
        self.state = "unloading"
        if self._worker and not (drain and self._mailboxes):
            self._worker.hang_up()

    def _forget(self, request_id: str) -> None:
        del self._mailboxes[request_id]
        if self.state == "unloading":
            self.unload()

    async def _run(self, after: Awaitable[object]) -> None:
        await after
        ending = "could not be started"
        try:
            self._worker = await WorkerProcess.start()
            if self.state == "loading":
                self._worker.send(protocol.Load(self.entry, self.target))
                async for reply in self._worker.replies():
                    self._receive(reply)
        except Exception:
            logger.exception("%s: the session failed", self.entry.id)
        finally:
            was, self.state = self.state, "unloading"
            if self._worker:
                ending = await self._worker.stop()
            self._fail_the_rest(ending, expected=was == "unloading")

    def _receive(self, reply: protocol.FromWorker) -> None:
        match reply:
            case protocol.Update(events, occupancy):
                self.occupancy = occupancy
                for event in events:
                    if mailbox := self._mailboxes.get(event.request_id):
                        mailbox.put_nowait(event)
                        if isinstance(event, Ending):
                            self._forget(event.request_id)
            case Progress():
                self.progress = reply
            case protocol.Loaded() if self.state == "loading":
                self.backend, self.details, self.state = reply.backend, reply.details, "loaded"
                logger.info("%s: loaded on %s", self.entry.id, self.backend or "an unknown backend")
                self.settled.set()
            case protocol.LoadFailed(cause):
                self._fail_load(cause)

    def _fail_load(self, cause: str) -> None:
        message = f"The model {self.entry.id!r} could not be loaded: {cause.rstrip('.')}."
        logger.error("%s", message)
        self.load_error = GatewayError(message, 500, param="model", code="model_load_failed")

    def _fail_the_rest(self, ending: str, *, expected: bool) -> None:
        if not self.settled.is_set() and not self.load_error:
            if expected:
                message = f"The model {self.entry.id!r} was unloaded while it was loading."
                self.load_error = GatewayError(message, 503, "model", "model_unloaded")
            else:
                self._fail_load(f"its worker {ending}")
        elif not expected and not self.load_error:
            logger.error("%s: its worker %s", self.entry.id, ending)
        self.settled.set()
        message = f"The worker of the model {self.entry.id!r} {ending}."
        error = GatewayError(message, status=503, code="worker_died", retry_after=1)
        while self._mailboxes:
            request_id, mailbox = self._mailboxes.popitem()
            mailbox.put_nowait(Failed(request_id, error))


async def _events(mailbox: Mailbox) -> AsyncIterator[Delta | Finished]:
    while isinstance(event := await mailbox.get(), Delta):
        yield event
    if isinstance(event, Failed):
        raise event.error
    assert isinstance(event, Finished)
    yield event
