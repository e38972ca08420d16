"""What the routes share, and its start and end."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Literal

from gateway.access.history import History
from gateway.access.keys import Keys
from gateway.access.quotas import Quotas
from gateway.access.standings import Standings
from gateway.access.unnamed import UnnamedTraffic
from gateway.api.core.metrics import Metrics
from gateway.api.core.traffic import Traffic
from gateway.config.entry import ModelEntry
from gateway.config.settings import Config, Moderation
from gateway.engines.registry import check_engines
from gateway.errors import GatewayError
from gateway.moderation.moderator import Moderator
from gateway.moderation.review import ReviewLog
from gateway.sessions.manager import SessionManager
from gateway.sessions.session import Session
from gateway.storage import released, schema
from gateway.storage.accounts import AccountStore
from gateway.storage.database import Database
from gateway.storage.erasures import Erasures
from gateway.storage.keys import KeyStore
from gateway.storage.labels import LabelStore
from gateway.storage.people import PeopleStore
from gateway.storage.records import AnswerStore
from gateway.storage.upkeep import Upkeep
from gateway.storage.usage import UsageStore

logger = logging.getLogger(__name__)


class Services:
    def __init__(self, config: Config, *, allow_unauthenticated: bool = False) -> None:
        check_engines(config)
        self.allow_unauthenticated = allow_unauthenticated
        self.manager = SessionManager(config)
        self._database = database = Database.from_environment()
        self._erasures = erasures = Erasures(database, self.manager.erase)
        self.keys = Keys(KeyStore(database))
        self.standings = Standings(PeopleStore(database))
        self.unnamed = UnnamedTraffic()
        self.quotas = Quotas(AccountStore(database), lambda: self.config)
        self.history = History(UsageStore(database))
        self.store = AnswerStore(database, lambda: self.config.retention_days, erasures)
        log = ReviewLog(database, lambda: self.config.review_days)
        self.moderator = Moderator(self.manager, LabelStore(database), log)
        self._upkeep = Upkeep(
            database,
            followers={
                schema.keys: self.keys.reload,
                schema.standings: self.standings.reload,
                schema.labels: self.moderator.refresh,
                schema.erasures: erasures.carry_out,
            },
            writers=[self.quotas, self.history, log],
            expiring=[self.store, log, self.history, self.quotas, self.standings.store, erasures],
        )
        self.metrics = Metrics(self.manager, self.moderator)
        self.traffic = Traffic(self.metrics.registry)
        self.status: Literal["starting", "ok", "draining"] = "starting"
        self.in_flight = 0
        self.has_opened_store = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._reconfiguring = asyncio.Lock()

    @property
    def config(self) -> Config:
        return self.manager.config

    async def open_store(self) -> None:
        """Read the keys, bans and labels, and follow them from now on. A second call only waits.

        A failure stops the start, since only the database knows which keys have been revoked.
        """
        async with self._reconfiguring:
            if not self.has_opened_store:
                await self._upkeep.load()
                if self.config.moderation and released.MODERATION in self._database.unimported:
                    raise self._database.unimported[released.MODERATION]
                self.has_opened_store = True
                self.in_background(self._upkeep.run_forever())

    async def start(self) -> None:
        """A pre-filter that cannot load stops the start."""
        await self.open_store()
        await self.reconfigure(self.config)
        self.in_background(self.manager.sweep_forever())
        self.in_background(self.manager.disk_cache.sweep_forever())
        self.in_background(self.traffic.sample_forever())

    async def reconfigure(self, config: Config) -> None:
        """Nothing changes until its pre-filter has loaded."""
        check_engines(config)
        async with self._reconfiguring, AsyncExitStack() as stack:
            self.manager.forgive()
            if config.moderation:
                prefilter = self.manager.use(config.classifier(None), patient=True)
                _check_lists(config.moderation, await stack.enter_async_context(prefilter))
            await self.moderator.use_lists(config.moderation)
            self.manager.reconfigure(config)
        self.manager.catalogue.forget_missing()
        self.in_background(self._preload())

    async def load(self, entry: ModelEntry) -> None:
        try:
            async with self.manager.use(entry, patient=True):
                pass
        except GatewayError as error:
            logger.error("%s was not preloaded. %s", entry.id, error)

    async def erase_user(self, user: str) -> dict[str, int]:
        """Erase a person's text and id, and count the rows. Other replicas' caches follow."""
        for unwritten in (self.history, self.moderator.log):
            with suppress(GatewayError):  # a full disk must not stop an erasure
                await unwritten.flush()
        counts = await self.standings.store.erase(user)
        await self._erasures.carry_out()
        await self.moderator.refresh()
        return counts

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
        await self._upkeep.close()
        await self._database.close()

    def in_background(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _preload(self) -> None:
        for entry in [entry for entry in self.config.models if entry.preload]:
            await self.load(entry)
        if self.status == "starting":
            self.status = "ok"


def _check_lists(policy: Moderation, session: Session) -> None:
    if (policy.allow or policy.deny) and "learning" not in session.details.capabilities:
        raise GatewayError(f"moderation: the engine of {policy.model!r} has no allow or deny list")
