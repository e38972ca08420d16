"""A session's process: it loads one adapter, then steps it for as long as there is work."""

import logging
import os
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import cast

from gateway import logs
from gateway.config.cache import CacheLimits
from gateway.engines.adapter import AnyAdapter, ModelDetails
from gateway.engines.registry import adapter_class
from gateway.errors import GatewayError
from gateway.neutral.events import Ending, Event, Failed
from gateway.neutral.requests import Request
from gateway.progress import Progress, progress_bars
from gateway.sessions import protocol
from gateway.sessions.protocol import Accepted, Cancel, Described, Load, Loaded, LoadFailed
from gateway.sessions.worker.outbox import HEARTBEAT_SECONDS, Outbox
from gateway.sessions.worker.preparer import Preparer
from gateway.startup import end_startup

logger = logging.getLogger("gateway.worker")

EXIT_GRACE_SECONDS = 4  # an adapter may have a cache to write


@dataclass(frozen=True)
class Prepared:
    request_id: str


Mail = protocol.ToWorker | Prepared | None


class Worker:
    """Other threads only fill the inbox, so the main thread owns all state and needs no lock."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._inbox: SimpleQueue[Mail] = SimpleQueue()
        self._active: set[str] = set()
        self._outbox = Outbox(time.monotonic())
        self._details, self._details_asked = ModelDetails(), 0.0

    def run(self) -> None:
        threading.Thread(target=self._read, name="read", daemon=True).start()
        load = self._inbox.get()
        if isinstance(load, Load) and (adapter := self._load(load)):
            end_startup()
            self._serve(adapter, load.hang_seconds)
            adapter.close()

    def _read(self) -> None:
        try:
            with suppress(ConnectionError), self._connection.makefile("rb") as stream:
                while header := stream.read(protocol.HEADER.size):
                    (size,) = protocol.HEADER.unpack(header)
                    self._inbox.put(protocol.decode_command(stream.read(size)))
        finally:
            # The server has closed this session, or died. A download must not outlive it.
            self._inbox.put(None)
            time.sleep(EXIT_GRACE_SECONDS)
            os._exit(1)

    def _send(self, message: protocol.FromWorker) -> None:
        with suppress(ConnectionError):  # the reading thread sees it too, and ends the worker
            self._connection.sendall(protocol.frame(message))

    def _load(self, load: Load) -> AnyAdapter | None:
        reporting = threading.Lock()  # downloads report from several threads
        try:
            with progress_bars(load.entry.id, hidden=logs.is_json()) as draw:

                def report(progress: Progress) -> None:
                    with reporting:
                        draw(progress)
                        self._send(progress)

                engine = adapter_class(load.entry.engine)
                self._send(Described(engine.describe_on(load.entry, load.backend, report)))
                if self._inbox.get() is None:
                    return None
                adapter = engine(load.entry, load.backend, report)
        except (GatewayError, OSError) as error:
            self._send(LoadFailed(str(error)))
        except Exception as error:
            logger.exception("%s failed to load", load.entry.id)
            self._send(LoadFailed(repr(error)))
        else:
            self._details = adapter.details()
            self._send(Loaded(adapter.backend().lower(), self._details))
            return adapter
        return None

    def _serve(self, adapter: AnyAdapter, hang_seconds: float) -> None:
        preparer = Preparer(adapter, lambda request_id: self._inbox.put(Prepared(request_id)))
        while True:
            events: list[Accepted | Event] = []
            for message in self._mail(self._idle(adapter, preparer)):
                if message is None:
                    return
                events += self._handle(adapter, preparer, message)
            events += [_too_costly(each, hang_seconds) for each in preparer.give_up(hang_seconds)]
            if self._active and not events:  # verdicts go out first: a step can be long
                events += adapter.step()
                self._active -= {e.request_id for e in events if isinstance(e, Ending)}
            if update := self._outbox.add(events, adapter.occupancy(), time.monotonic()):
                self._send_details(adapter)
                self._send_update(adapter, update)
            if preparer.is_stuck(hang_seconds):
                logger.error("requests were still being prepared after %g seconds", hang_seconds)
                os._exit(1)  # a thread cannot be stopped any other way

    def _send_update(self, adapter: AnyAdapter, update: protocol.Update) -> None:
        """Send an update. An event that cannot be encoded fails its own request, and no other."""
        try:
            self._send(update)
        except protocol.ENCODING_ERRORS:
            events = [protocol.sendable(event) for event in update.events]
            failed = {event.request_id for event in events if isinstance(event, Failed)}
            for request_id in self._active & failed:
                self._cancel(adapter, request_id)
            self._send(protocol.Update(events, update.occupancy))

    def _cancel(self, adapter: AnyAdapter, request_id: str) -> None:
        self._active.remove(request_id)
        self._outbox.forget(request_id)
        adapter.cancel(request_id)

    def _send_details(self, adapter: AnyAdapter) -> None:
        if time.monotonic() - self._details_asked < HEARTBEAT_SECONDS / 2:
            return
        self._details_asked = time.monotonic()
        if (details := adapter.details()) != self._details:
            self._details = details
            self._send(protocol.Changed(details))

    def _idle(self, adapter: AnyAdapter, preparer: Preparer) -> float:
        """Let the adapter work if it is idle, and return the seconds to wait for mail."""
        if self._active or not self._inbox.empty():
            return 0
        seconds = None if preparer.is_busy else adapter.work_while_idle()
        return HEARTBEAT_SECONDS if seconds is None else min(seconds, HEARTBEAT_SECONDS)

    def _mail(self, seconds: float) -> list[Mail]:
        """Return all messages in the inbox, waiting up to `seconds` for the first."""
        mail: list[Mail] = []
        if seconds:
            with suppress(Empty):
                mail.append(self._inbox.get(timeout=seconds))
        return mail + [self._inbox.get() for _ in range(self._inbox.qsize())]

    def _handle(
        self, adapter: AnyAdapter, preparer: Preparer, message: Mail
    ) -> list[Accepted | Event]:
        match message:
            case Prepared(request_id):
                return self._submit(adapter, preparer, request_id)
            case Cancel(request_id) if request_id in self._active:
                self._cancel(adapter, request_id)
            case Cancel(request_id):
                preparer.cancel(request_id)
            case protocol.Forget(people):
                adapter.forget(people)
            case CacheLimits():
                adapter.set_cache_limits(message)
            case _ if isinstance(message, Request):
                preparer.start(message)
        return []

    def _submit(
        self, adapter: AnyAdapter, preparer: Preparer, request_id: str
    ) -> list[Accepted | Event]:
        try:
            if (job := preparer.take(request_id)) is None:
                return []
            if isinstance(job, Ending):
                return [Accepted(request_id), cast(Event, job)]
            accepted = Accepted(
                request_id,
                prompt_tokens=adapter.count_prompt_tokens(job),
                truncated_messages=adapter.count_truncated_messages(job),
                ignored=adapter.ignored_fields(job),
            )
            adapter.submit(job)
        except GatewayError as error:
            return [Failed(request_id, error.with_traceback(None))]
        except BaseException as error:  # a Rust library's panic is no Exception
            logger.error("a request could not be prepared: %s", logs.without_message(error))
            return [Failed(request_id, GatewayError("The engine failed on this request.", 500))]
        self._active.add(request_id)
        return [accepted]


def _too_costly(request_id: str, seconds: float) -> Failed:
    message = f"This request was still being prepared after {seconds:g} seconds, and was given up."
    return Failed(request_id, GatewayError(message, code="request_too_costly"))
