"""Maps entries to sessions. One event loop owns this state."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from gateway.config.cache import CacheLimits
from gateway.config.entry import ModelEntry
from gateway.config.settings import Config
from gateway.engines.memory import host_memory
from gateway.errors import GatewayError, stopping
from gateway.neutral.caller import PERSON
from gateway.sessions.backoff import Setback, setback
from gateway.sessions.cache_shares import memory_share
from gateway.sessions.catalogue import Catalogue
from gateway.sessions.disk_cache import DiskCache
from gateway.sessions.placement import usable_backends
from gateway.sessions.residency import WOULD_EVICT, Residency, all_gone
from gateway.sessions.session import DIED, Session

RETRY_LOAD_SECONDS = 5
SWEEP_SECONDS = 0.5

logger = logging.getLogger(__name__)


class SessionManager:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.catalogue = Catalogue()
        self.disk_cache = DiskCache()
        self.sessions: list[Session] = []
        """Every session whose worker may still exist, oldest first."""
        self.events: Counter[tuple[str, str, str]] = Counter()
        """Counts by (event, model, backend), where the event is `loaded`, `failed` or `died`."""
        self._residency = Residency(self.sessions, lambda: self.config)
        self._setbacks: dict[tuple[str, str], Setback] = {}
        self._closed = False
        self._machine_memory = host_memory().total

    @asynccontextmanager
    async def use(
        self, entry: ModelEntry, preferred_backend: str | None = None, *, patient: bool = False
    ) -> AsyncIterator[Session]:
        """Hold a loaded session: on the preferred backend if possible, else on the best."""
        now = asyncio.get_running_loop().time()
        deadline = None if patient else now + self.config.load_wait_seconds
        failures = []
        for backend, may_evict in await self._attempts(entry, preferred_backend):
            session = self._session(entry, backend)
            if not session and (failure := self._backing_off(entry, backend)):
                failures.append(failure)
                continue
            session = session or self._open(entry, backend, may_evict=may_evict)
            with session.held():
                await _settled(session, deadline)
                if session.has_loaded:
                    yield session
                    return
            if self._closed:
                raise stopping()
            if not session.failure:
                message = f"The model {entry.id!r} was unloaded while it was loading."
                raise GatewayError(message, 503, "model", "model_unloaded")
            if may_evict:
                failures.append(session.failure)
        raise replace(failures[-1], message=" ".join(dict.fromkeys(map(str, failures))))

    def reconfigure(self, config: Config) -> None:
        """Apply a new config. A session whose entry has only new defaults keeps its worker."""
        self.config = config
        self.disk_cache.reconfigure(config)
        for session in self.sessions:
            if config.serves(session.entry):
                session.entry = config.entry(session.entry.id)
        self._share_cache()

    def sessions_of(self, entry: ModelEntry) -> list[Session]:
        return [session for session in self.sessions if session.entry.id == entry.id]

    def load_error(self, entry: ModelEntry) -> str | None:
        """Return why the entry failed to load, or None if any backend serves it."""
        if any(session.has_loaded for session in self.sessions_of(entry)):
            return None
        errors = (last.error for key, last in self._setbacks.items() if key[0] == entry.id)
        return " ".join(dict.fromkeys(str(e) for e in errors if e.code != DIED)) or None

    def forgive(self, entry: ModelEntry | None = None) -> None:
        """End the back-off of this entry, or of all."""
        for key in [key for key in self._setbacks if not entry or key[0] == entry.id]:
            del self._setbacks[key]

    async def erase(self, subjects: dict[str, float]) -> None:
        """Erase conversations from the cache on disk, and people from every cache."""
        if people := {subject for subject in subjects if subject.startswith(PERSON)}:
            for session in self.sessions:
                session.forget(people)
        await self.disk_cache.erase(subjects)

    async def unload(self, entry: ModelEntry) -> None:
        """Return once the entry's sessions have answered their requests and are gone."""
        sessions = self.sessions_of(entry)
        for session in sessions:
            session.unload()
        await all_gone(sessions)

    async def sweep_forever(self) -> None:
        """Unload the sessions that are idle, and those whose entry has changed."""
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            self._share_cache()  # a model that has begun to load takes its room from the caches
            config = self.config
            for session in self.sessions:
                entry, unused = session.entry, time.monotonic() - session.last_used
                kept = entry.preload or config.is_prefilter(entry) or session.busy
                limit = (
                    config.idle_seconds if session.idle_seconds is None else session.idle_seconds
                )
                idle = not kept and limit is not None and unused > limit
                if not config.serves(entry) and not session.holders:
                    session.unload(within=config.drain_seconds)
                elif idle:
                    session.unload()

    async def close(self) -> None:
        self._closed = True
        for session in self.sessions:
            session.unload(within=0)
        await all_gone(self.sessions)
        self.disk_cache.close()

    async def _attempts(self, entry: ModelEntry, preferred: str | None) -> list[tuple[str, bool]]:
        """Return the backends in the order to try, each with whether it may evict others."""
        backends = entry.allowed_backends
        if backends != ["cpu"]:  # every machine has that, so the start need not wait for a probe
            engines = await self.catalogue.engines(only=entry.engine)
            backends = usable_backends(entry, engines[entry.engine])
        first, *fallbacks = backends
        last = self._setbacks.get((entry.id, first))
        if last and (last.error.code != DIED or self._backing_off(entry, first)):
            # A fallback that serves is not given up for another try.
            backends = sorted(backends, key=lambda each: not self._session(entry, each))
        attempts = [(backend, True) for backend in backends]
        if preferred is not None and preferred in fallbacks:
            memory = self.catalogue.known(entry).memory
            if self._session(entry, preferred) or self._residency.fits_now(entry, memory):
                attempts.insert(0, (preferred, False))
        return attempts

    def _session(self, entry: ModelEntry, backend: str) -> Session | None:
        live = (each for each in self.sessions if each.state != "unloading")
        same = (each for each in live if each.target == backend and each.entry.id == entry.id)
        return next((each for each in same if each.entry.load_key == entry.load_key), None)

    def _backing_off(self, entry: ModelEntry, backend: str) -> GatewayError | None:
        last = self._setbacks.get((entry.id, backend))
        if not last or (wait := last.until - time.monotonic()) <= 0:
            return None
        return replace(last.error, retry_after=last.error.retry_after and math.ceil(wait))

    def _open(self, entry: ModelEntry, backend: str, *, may_evict: bool) -> Session:
        if self._closed:
            raise stopping()
        reserve = partial(self._residency.reserve, may_evict=may_evict)
        session = Session(entry, backend, lambda: self.config, reserve, self._note)
        self.sessions.append(session)
        return session

    def _share_cache(self) -> None:
        residents = [each.details for each in self.sessions if each.resident]
        sharers = [each for each in self.sessions if each.details.caches_prefixes]
        for session in sharers:
            memory = memory_share(
                self.config,
                machine=self._machine_memory,
                models=sum(each.memory for each in residents),
                on_host=sum(each.host_memory for each in residents),
                sharers=len(sharers),
            )
            session.set_cache_limits(CacheLimits(memory, self.disk_cache.limits()))

    def _note(self, session: Session) -> None:
        """Record that a session has loaded, or is gone."""
        key, failure = (session.entry.id, session.target), session.failure
        if session.state == "loaded":
            self.catalogue.learn(session.entry, session.details)
            self._share_cache()
            self.events["loaded", *key] += 1
            if key in self._setbacks and self._setbacks[key].error.code != DIED:
                del self._setbacks[key]
            return
        self.sessions.remove(session)
        if failure and failure.code != WOULD_EVICT:
            logger.error("%s", failure)
            self.events["died" if session.has_loaded else "failed", *key] += 1
            self._setbacks[key] = setback(failure, self._setbacks.get(key), time.monotonic())


async def _settled(session: Session, deadline: float | None) -> None:
    try:
        async with asyncio.timeout_at(deadline):
            await session.settled.wait()
    except TimeoutError:
        message = f"The model {session.entry.id!r} is not loaded yet ({session.progress})."
        raise GatewayError(message, 503, "model", "model_loading", RETRY_LOAD_SECONDS) from None
