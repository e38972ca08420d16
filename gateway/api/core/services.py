"""What the routes share, and its start and end."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Literal

from gateway.api.core.keys import Keys
from gateway.api.core.metrics import Metrics
from gateway.config.settings import Config
from gateway.engines.registry import check_engines
from gateway.errors import GatewayError
from gateway.moderation.prefilter import Prefilter
from gateway.moderation.scorer import Scorer
from gateway.sessions.manager import SessionManager
from gateway.storage.database import Database, default_path
from gateway.storage.records import Store

EXPIRY_SECONDS = 3600

logger = logging.getLogger(__name__)


class Services:
    def __init__(self, config: Config) -> None:
        check_engines(config)
        self.keys = Keys()
        self.manager = SessionManager(config)
        self.scorer = Scorer()
        self.prefilter = Prefilter(self.manager, self.scorer)
        self.metrics = Metrics(self.manager, self.prefilter)
        self._database = Database(default_path())
        self.store = Store(self._database, lambda: self.config.retention_days)
        self.status: Literal["starting", "ok", "draining"] = "starting"
        self.in_flight = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self._reconfiguring = asyncio.Lock()

    @property
    def config(self) -> Config:
        return self.manager.config

    async def start(self) -> None:
        """A pre-filter that cannot load stops the start."""
        await self.reconfigure(self.config)
        self.in_background(self.manager.sweep_forever())
        self.in_background(self._expire_forever())

    async def reconfigure(self, config: Config) -> None:
        """Nothing changes until its pre-filter has loaded."""
        check_engines(config)
        async with self._reconfiguring, AsyncExitStack() as stack:
            self.manager.forgive()
            if config.moderation:
                prefilter = self.manager.use(config.classifier(None), patient=True)
                await stack.enter_async_context(prefilter)
            self.manager.config = config
        self.manager.catalogue.forget_missing()
        self.in_background(self._preload())

    async def drain(self) -> None:
        """Refuse new requests, and wait for those in flight."""
        self.status = "draining"
        with suppress(TimeoutError):
            async with asyncio.timeout(self.config.drain_seconds):
                while self.in_flight:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.manager.close()
        await self._database.close()

    def in_background(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _preload(self) -> None:
        for entry in [entry for entry in self.config.models if entry.preload]:
            try:
                async with self.manager.use(entry, patient=True):
                    pass
            except GatewayError as error:
                logger.error("%s was not preloaded. %s", entry.id, error)
        if self.status == "starting":
            self.status = "ok"

    async def _expire_forever(self) -> None:
        while True:
            try:
                if self.config.retention_days and self._database.path.exists():
                    await self.store.check()
            except (GatewayError, OSError) as error:
                logger.error("%s", error)
            await asyncio.sleep(EXPIRY_SECONDS)
