"""One model on one backend: its load, its requests in flight and its end."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Literal, TypeVar

from msgspec import structs

from gateway.config.cache import CacheLimits
from gateway.config.entry import ModelEntry
from gateway.config.settings import Config
from gateway.engines.adapter import ModelDetails, Occupancy
from gateway.errors import GatewayError, queue_timeout
from gateway.logs import without_message
from gateway.neutral.events import Delta, Ending, Finished
from gateway.neutral.requests import Request
from gateway.progress import Progress
from gateway.sessions import protocol
from gateway.sessions.capabilities import check_capabilities
from gateway.sessions.mailboxes import Mailbox, Mailboxes, expect, read_answer
from gateway.sessions.process import WorkerProcess

DIED = "worker_died"
LOAD_PATIENCE = 10  # a load may be silent for this many times as long as a step

logger = logging.getLogger(__name__)

Result = TypeVar("Result", bound=Ending)
Charge = Callable[[int], None]
"""Called with the prompt's token count, once the engine has accepted a request."""


class Session:
    def __init__(
        self,
        entry: ModelEntry,
        backend: str,
        config: Callable[[], Config],
        reserve: Callable[["Session"], Awaitable[None]],
        on_change: Callable[["Session"], None],
    ) -> None:
        """Start to load. The load outlives the request that began it."""
        self.entry = entry
        self.target = backend
        self.backend = ""
        """What the adapter says really computes. Empty until loaded, or if it cannot tell."""
        self.details = ModelDetails()
        self.occupancy = Occupancy()
        self.cache_limits = CacheLimits()
        self.progress = Progress("starting")
        self.state: Literal["loading", "loaded", "unloading"] = "loading"
        self.resident = self.has_loaded = False
        self.failure: GatewayError | None = None
        """Why the model did not load, or why its worker died."""
        self.settled = asyncio.Event()
        """Set when the load has succeeded or failed."""
        self.holders = 0
        self.last_used = time.monotonic()
        self.idle_seconds: float | None = None
        """Set by a request, in place of the server's."""
        self._config, self._reserve, self._on_change = config, reserve, on_change
        self._worker: WorkerProcess | None = None
        self._mailboxes = Mailboxes()
        self._closed = asyncio.Event()
        self._drain_ends = math.inf
        self.gone = asyncio.create_task(self._run())

    @property
    def pid(self) -> int | None:
        return self._worker.pid if self._worker else None

    @property
    def busy(self) -> bool:
        return bool(self.holders or self._mailboxes or not self.settled.is_set())

    @contextmanager
    def held(self) -> Iterator[None]:
        """Delay any unload until the block ends, so that the holder can still send requests."""
        self.holders += 1
        try:
            yield
        finally:
            self.holders -= 1
            self._note_use()

    @asynccontextmanager
    async def generate(
        self, request: Request, charge: Charge
    ) -> AsyncIterator[tuple[protocol.Accepted, AsyncIterator[Delta | Finished]]]:
        """Enter once the engine has accepted the request. Leaving early cancels it."""
        async with self._exchange(request, charge) as (accepted, mailbox):
            yield accepted, read_answer(mailbox)

    async def ask(
        self, request: Request, kind: type[Result], charge: Charge = lambda _: None
    ) -> Result:
        """Run a request that is answered in one event."""
        async with self._exchange(request, charge) as (_, mailbox):
            result = await mailbox.get()
        return expect(result, kind)

    def set_cache_limits(self, limits: CacheLimits) -> None:
        if self._worker and limits != self.cache_limits:
            self.cache_limits = limits
            self._worker.send(limits)

    def forget(self, people: set[str]) -> None:
        if self._worker and self.has_loaded:
            self._worker.send(protocol.Forget(people))

    def unload(self, *, within: float = math.inf) -> None:
        """Take no new holders, and end the worker once its requests are answered or time is up."""
        self.state = "unloading"
        self._drain_ends = min(self._drain_ends, time.monotonic() + within)
        if not (self.has_loaded and self.busy and time.monotonic() < self._drain_ends):
            self._closed.set()

    @asynccontextmanager
    async def _exchange(
        self, request: Request, charge: Charge
    ) -> AsyncIterator[tuple[protocol.Accepted, Mailbox]]:
        assert self._worker
        if self._closed.is_set():
            raise self._died("has ended")
        check_capabilities(request, self.entry, self.details)
        config, request_id = self._config(), request.id
        mailbox = self._mailboxes.open(request, config.max_queue)
        try:
            self._worker.send(structs.replace(request, queue_seconds=config.queue_seconds))
            accepted = await _accepted(mailbox, config.queue_seconds)
            charge(accepted.prompt_tokens)
            yield accepted, mailbox
        finally:
            if self._mailboxes.close(request_id):
                self._worker.send(protocol.Cancel(request_id))
            self._note_use()

    def _note_use(self) -> None:
        self.last_used = time.monotonic()
        if self.state == "unloading":
            self.unload()

    async def _run(self) -> None:
        ending = "could not be started"
        try:
            self._worker = await WorkerProcess.start()
            tasks = [asyncio.create_task(each) for each in (self._closed.wait(), self._converse())]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                if not task.cancel():
                    task.result()
        except GatewayError as error:
            self.failure = error
        except Exception as error:
            logger.error("%s: the session failed: %s", self.entry.id, without_message(error))
        finally:
            expected, self.state = self._closed.is_set(), "unloading"
            self._closed.set()
            if self._worker:
                ending = await self._worker.stop()
            self._fail_the_rest(ending, expected=expected)

    async def _converse(self) -> None:
        assert self._worker
        worker, patience = self._worker, self._config().hang_seconds
        worker.patience = LOAD_PATIENCE * patience
        worker.send(protocol.Load(self.entry, self.target, patience))
        async for reply in worker.replies():
            if isinstance(reply, protocol.Update):
                self._deliver(reply)
            elif isinstance(reply, Progress):
                self.progress = reply
            elif isinstance(reply, protocol.Described):
                self.details, self.progress = reply.details, Progress("waiting for room")
                with worker.unwatched():
                    await self._reserve(self)
                self.resident = True
                worker.send(protocol.Proceed())
            elif isinstance(reply, protocol.Changed):
                self.details = structs.replace(reply.details, memory=self.details.memory)
            elif isinstance(reply, protocol.LoadFailed):
                raise load_failure(self.entry, reply.cause)
            elif self.state == "loading":
                self.backend, self.state, self.has_loaded = reply.backend, "loaded", True
                self.details = structs.replace(reply.details, memory=self.details.memory)
                self.last_used, worker.patience = time.monotonic(), patience
                logger.info("%s: loaded on %s", self.entry.id, self.backend or "an unknown backend")
                self._on_change(self)
                self.settled.set()

    def _deliver(self, update: protocol.Update) -> None:
        assert self._worker
        self.occupancy = update.occupancy
        for event in update.events:
            if not self._mailboxes.deliver(event):
                self._worker.send(protocol.Cancel(event.request_id))
        if update.events:
            self._note_use()

    def _died(self, ending: str) -> GatewayError:
        message = f"The worker of the model {self.entry.id!r} {ending}."
        return GatewayError(message, status=503, code=DIED, retry_after=1)

    def _fail_the_rest(self, ending: str, *, expected: bool) -> None:
        if not expected and not self.failure:
            loading = load_failure(self.entry, f"its worker {ending}")
            self.failure = self._died(ending) if self.has_loaded else loading
        self._on_change(self)
        self.settled.set()
        self._mailboxes.fail_all(self._died("was stopped" if expected else ending))


async def _accepted(mailbox: Mailbox, seconds: float) -> protocol.Accepted:
    try:
        async with asyncio.timeout(seconds):
            verdict = await mailbox.get()
    except TimeoutError:
        raise queue_timeout(seconds) from None
    return expect(verdict, protocol.Accepted)


def load_failure(entry: ModelEntry, cause: str, code: str = "model_load_failed") -> GatewayError:
    message = f"The model {entry.id!r} could not be loaded: {cause.rstrip('.')}."
    return GatewayError(message, status=500, param="model", code=code)
