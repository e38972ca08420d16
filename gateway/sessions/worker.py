"""A session's process: it loads one adapter, then steps it for as long as there is work."""

import logging
import os
import socket
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from gateway.engines.adapter import Adapter
from gateway.engines.registry import adapter_class
from gateway.errors import GatewayError
from gateway.generation import Ending, Event, Failed, Request
from gateway.progress import Progress, progress_bars
from gateway.sessions import protocol
from gateway.sessions.protocol import Accepted, Cancel, Load, Loaded, LoadFailed, Update

logger = logging.getLogger("gateway.worker")

EXIT_GRACE_SECONDS = 2
SWITCH_SECONDS = 0.0002  # a step takes the GIL many times, and would wait 5 ms for it each time


@dataclass(frozen=True)
class Prepared:
    request_id: str


class Worker:
    """Other threads only fill the inbox, so the main thread owns all state and needs no lock."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._inbox: SimpleQueue[protocol.ToWorker | Prepared | None] = SimpleQueue()
        self._preparer = ThreadPoolExecutor(4, "prepare")
        self._preparing: dict[str, Future[Any]] = {}
        self._active: set[str] = set()

    def run(self) -> None:
        threading.Thread(target=self._read, name="read", daemon=True).start()
        load = self._inbox.get()
        if isinstance(load, Load) and (adapter := self._load(load)):
            self._serve(adapter)
            adapter.close()

    def _read(self) -> None:
        try:
            with self._connection.makefile("rb") as stream:
                while header := stream.read(protocol.HEADER.size):
                    (size,) = protocol.HEADER.unpack(header)
                    self._inbox.put(protocol.decode_command(stream.read(size)))
        finally:
            # The server has closed this session, or died. A download must not outlive it.
            self._inbox.put(None)
            threading.Event().wait(EXIT_GRACE_SECONDS)
            os._exit(1)

    def _send(self, message: protocol.FromWorker) -> None:
        self._connection.sendall(protocol.frame(message))

    def _load(self, load: Load) -> Adapter[Any, Any] | None:
        reporting = threading.Lock()  # downloads report from several threads
        try:
            with progress_bars(load.entry.id) as draw:

                def report(progress: Progress) -> None:
                    with reporting:
                        draw(progress)
                        self._send(progress)

                adapter = adapter_class(load.entry.engine)(load.entry, load.backend, report)
        except (GatewayError, OSError) as error:
            self._send(LoadFailed(str(error)))
        except Exception as error:
            logger.exception("%s failed to load", load.entry.id)
            self._send(LoadFailed(repr(error)))
        else:
            self._send(Loaded(adapter.backend().lower(), adapter.details()))
            return adapter
        return None

    def _serve(self, adapter: Adapter[Any, Any]) -> None:
        reported = adapter.occupancy()
        while True:
            events: list[Accepted | Event] = []
            while not self._inbox.empty() or not self._active:
                if (message := self._inbox.get()) is None:
                    return
                events += self._handle(adapter, message)
                if self._inbox.empty():
                    break
            if self._active and not events:  # verdicts go out first: a step can be long
                events += adapter.step()
                self._active -= {e.request_id for e in events if isinstance(e, Ending)}
            occupancy = adapter.occupancy()
            if events or occupancy != reported:
                self._send(Update(events, occupancy))
                reported = occupancy

    def _handle(
        self, adapter: Adapter[Any, Any], message: protocol.ToWorker | Prepared
    ) -> list[Accepted | Failed]:
        match message:
            case Prepared(request_id) if request_id in self._preparing:
                return self._submit(adapter, request_id)
            case Cancel(request_id) if request_id in self._active:
                self._active.remove(request_id)
                adapter.cancel(request_id)
            case Cancel(request_id) if request_id in self._preparing:
                self._preparing.pop(request_id).cancel()
            case _ if isinstance(message, Request):
                self._await(message.id, self._preparer.submit(adapter.prepare, message))
        return []

    def _await(self, request_id: str, job: Future[Any]) -> None:
        self._preparing[request_id] = job
        job.add_done_callback(lambda _: self._inbox.put(Prepared(request_id)))

    def _submit(self, adapter: Adapter[Any, Any], request_id: str) -> list[Accepted | Failed]:
        try:
            if isinstance(job := self._preparing.pop(request_id).result(), Future):
                self._await(request_id, job)
                return []
            adapter.submit(job)
        except GatewayError as error:
            return [Failed(request_id, error)]
        except Exception:
            logger.exception("a request could not be prepared")
            return [Failed(request_id, GatewayError("The engine failed on this request.", 500))]
        self._active.add(request_id)
        return [Accepted(request_id)]


if __name__ == "__main__":
    logging.basicConfig(format="%(levelname)s:  %(message)s")
    sys.setswitchinterval(SWITCH_SECONDS)
    Worker(socket.socket(fileno=int(sys.argv[1]))).run()
