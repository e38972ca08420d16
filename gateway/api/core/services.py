"""What the routes share, and its start and end."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Literal

from gateway.api.core.keys import Keys
from gateway.api.core.metrics import Metrics
from gateway.api.core.traffic import Traffic
from gateway.config.entry import ModelEntry
from gateway.config.folders import data_folder
from gateway.config.settings import Config, Moderation
from gateway.engines.registry import check_engines
from gateway.errors import GatewayError
from gateway.moderation.moderator import Moderator
from gateway.moderation.review import ReviewLog
from gateway.quotas.keeper import LedgerKeeper
from gateway.quotas.ledger import Ledger
from gateway.quotas.reservations import Reservations
from gateway.sessions.manager import SessionManager
from gateway.sessions.session import Session
from gateway.storage import moderation, records, scores, usage
from gateway.storage.database import Database
from gateway.storage.labels import LabelStore
from gateway.storage.records import Store
from gateway.storage.reviews import ReviewStore

EXPIRY_SECONDS, EXPIRY_RETRY_SECONDS = 1, 60

logger = logging.getLogger(__name__)


class Services:
    def __init__(self, config: Config, *, allow_unauthenticated: bool = False) -> None:
        check_engines(config)
        self.keys = Keys()
        self.allow_unauthenticated = allow_unauthenticated
        self.manager = SessionManager(config)
        self._answers = Database(data_folder() / records.FILE_NAME, records.MIGRATIONS)
        self._moderation = Database(data_folder() / moderation.FILE_NAME, moderation.MIGRATIONS)
        self._usage = Database(data_folder() / usage.FILE_NAME, usage.MIGRATIONS)
        self._scores = Database(data_folder() / scores.FILE_NAME, scores.MIGRATIONS)
        self.ledger = Ledger()
        self.reservations = Reservations(lambda: self.config)
        self._keeper = LedgerKeeper(self.ledger, usage.UsageStore(self._usage))
        self.store = Store(
            self._answers, lambda: self.config.retention_days, self.manager.disk_cache.erase
        )
        reviews = ReviewStore(self._moderation, lambda: self.config.review_days)
        log = ReviewLog(reviews, scores.ScoreStore(self._scores), lambda: self.config.review_days)
        self.moderator = Moderator(self.manager, LabelStore(self._moderation), log)
        self.metrics = Metrics(self.manager, self.moderator)
        self.traffic = Traffic(self.metrics.registry)
        self.status: Literal["starting", "ok", "draining"] = "starting"
        self.in_flight = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self._reconfiguring = asyncio.Lock()

    @property
    def config(self) -> Config:
        return self.manager.config

    async def start(self) -> None:
        """A pre-filter that cannot load stops the start."""
        await self._keeper.restore()
        await self.reconfigure(self.config)
        self.in_background(self._keeper.write_forever())
        self.in_background(self.manager.sweep_forever())
        self.in_background(self.manager.disk_cache.sweep_forever())
        for expire in (self.store.expire, self.moderator.log.maintain):
            self.in_background(_expire_forever(expire))
        self.in_background(self.traffic.sample_forever())

    async def reconfigure(self, config: Config) -> None:
        """Nothing changes until its pre-filter has loaded."""
        check_engines(config)
        async with self._reconfiguring, AsyncExitStack() as stack:
            self.manager.forgive()
            if config.moderation:
                prefilter = self.manager.use(config.classifier(None), patient=True)
                _check_lists(config.moderation, await stack.enter_async_context(prefilter))
            await self.moderator.refresh(config)
            self.manager.reconfigure(config)
        self.manager.catalogue.forget_missing()
        self.in_background(self._preload())

    async def load(self, entry: ModelEntry) -> None:
        try:
            async with self.manager.use(entry, patient=True):
                pass
        except GatewayError as error:
            logger.error("%s was not preloaded. %s", entry.id, error)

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
        await self.moderator.log.flush()
        await self._keeper.write()
        for database in (self._answers, self._moderation, self._usage, self._scores):
            await database.close()

    def in_background(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _preload(self) -> None:
        for entry in [entry for entry in self.config.models if entry.preload]:
            await self.load(entry)
        if self.status == "starting":
            self.status = "ok"


async def _expire_forever(expire: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await expire()
        except (GatewayError, OSError) as error:
            logger.error("What has expired was not deleted. %s", error)
            await asyncio.sleep(EXPIRY_RETRY_SECONDS)
        await asyncio.sleep(EXPIRY_SECONDS)


def _check_lists(policy: Moderation, session: Session) -> None:
    if (policy.allow or policy.deny) and "learning" not in session.details.capabilities:
        raise GatewayError(f"moderation: the engine of {policy.model!r} has no allow or deny list")
