"""Runs the application under uvicorn, and answers signals."""

import asyncio
import ipaddress
import logging
import resource
import signal
import socket
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress

import uvicorn
import uvloop

from gateway.api.app import build_app
from gateway.api.core.services import Services
from gateway.api.core.transport.connection import Connection
from gateway.config.settings import Config
from gateway.errors import GatewayError
from gateway.startup import end_startup

LAST_WORDS_SECONDS = 2  # for the errors of the requests that a drain had to cut off
OPEN_FILES = (65_536, 10_240)  # macOS may refuse the first, whatever its hard limit says
SWITCH_SECONDS = 0.0005

logger = logging.getLogger(__name__)


def serve(
    read_config: Callable[[], Config], host: str, port: int, *, open_to_all: bool, load_now: bool
) -> None:
    """`load_now` starts the default model's download and load, without keeping /health at 503."""
    services = Services(read_config(), allow_unauthenticated=open_to_all)
    logger.info("Models: %s", ", ".join(entry.id for entry in services.config.models))
    _raise_file_limit()
    # While a thread validates a body, the event loop waits this long after each system call.
    sys.setswitchinterval(SWITCH_SECONDS)
    settings = uvicorn.Config(
        build_app(services),
        host=host,
        port=port,
        http=Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        timeout_keep_alive=75,  # longer than proxies and SDKs keep theirs
        timeout_graceful_shutdown=LAST_WORDS_SECONDS,
    )
    end_startup()
    uvloop.run(_Server(settings, services, read_config).run_services(load_now=load_now))


class _Server(uvicorn.Server):
    def __init__(
        self, settings: uvicorn.Config, services: Services, read_config: Callable[[], Config]
    ) -> None:
        super().__init__(settings)
        self._services, self._read_config = services, read_config

    async def run_services(self, *, load_now: bool) -> None:
        loop, services = asyncio.get_running_loop(), self._services
        loop.add_signal_handler(signal.SIGHUP, self._begin, self._reload)
        try:
            await services.open_store()
            self._check_exposure()
            await services.start()
            if load_now:
                services.in_background(services.load(services.config.entry(None)))
            await self.serve()
        finally:
            await services.close()

    def _check_exposure(self) -> None:
        host, services = self.config.host, self._services
        if not (services.keys.required or services.allow_unauthenticated or _is_loopback(host)):
            raise GatewayError(
                f"Anyone who can reach {host!r} could use this server. Set GATEWAY_API_KEY, "
                "run `gateway keys create`, or pass --allow-unauthenticated."
            )

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._begin, self._stop)
        yield

    def _begin(self, work: Callable[[], Coroutine[None, None, None]]) -> None:
        self._services.in_background(work())

    async def _stop(self) -> None:
        """The port stays open, so that /health can say why. A second signal does not wait."""
        if self._services.status != "draining":
            logger.info("Draining")
            await self._services.drain()
        await self._services.manager.close()
        self.should_exit = True

    async def _reload(self) -> None:
        try:
            await self._services.reconfigure(self._read_config())
        except GatewayError as error:
            logger.error("The old configuration stays in force. %s", error)
        else:
            logger.info("The configuration was reloaded")


def _raise_file_limit() -> None:
    """Each connection is a file, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in OPEN_FILES:
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))
            return


def _is_loopback(host: str) -> bool:
    found = socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)
