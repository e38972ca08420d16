"""Reserves memory for sessions in the order that they ask, so that no model starves."""

import asyncio
import logging
from collections.abc import Callable

from gateway.config.entry import ModelEntry
from gateway.config.settings import Config
from gateway.engines.memory import SHARED_BACKENDS
from gateway.progress import in_units
from gateway.sessions.eviction import ResidencyLimits, Resident, idle_victims, victims
from gateway.sessions.session import Session, load_failure

WOULD_EVICT = "would_evict"

logger = logging.getLogger(__name__)


class Residency:
    def __init__(self, sessions: list[Session], config: Callable[[], Config]) -> None:
        self._sessions, self._config = sessions, config
        self._queue = asyncio.Lock()

    def fits_now(self, entry: ModelEntry, memory: int) -> bool:
        """Return whether the entry fits now, without taking room that another waits for."""
        may_pass = entry.is_classifier or not self._queue.locked()
        return may_pass and self._victims(entry, memory) == []

    async def reserve(self, session: Session, *, may_evict: bool) -> None:
        entry, memory = session.entry, session.details.memory
        if entry.is_classifier and not self._config().serves(entry):
            return  # a reload's pre-filter, which loads while the old one and its limits stand
        if not entry.is_classifier and self._config().serves(entry):
            older = self._sessions[: self._sessions.index(session)]
            place = entry.id, session.target
            replaced = [each for each in older if (each.entry.id, each.target) == place]
            await all_gone(replaced)
        if may_evict:
            await self._make_room_on_backend(session)
        if self.fits_now(entry, memory):
            return
        if not may_evict:
            raise load_failure(entry, "it would evict another", WOULD_EVICT)
        async with self._queue:
            while going := self._victims(entry, memory):
                for victim in going:
                    await victim.settled.wait()  # those who waited for it are served first
                    victim.unload()
                await all_gone(going)
        if going is None:
            pinned = sum(each.memory for each in self._residents().values() if each.pinned)
            cause = f"it needs about {in_units(memory)}, and memory_limit is "
            cause += in_units(self._config().memory_limit or 0)
            cause += f", of which the pre-filter has {in_units(pinned)}" if pinned else ""
            cache = self._config().cache_memory
            cause += f", and cache_memory takes {in_units(cache)} of it" if cache else ""
            raise load_failure(entry, cause, "model_too_large")

    async def _make_room_on_backend(self, session: Session) -> None:
        """Unload idle models, so that the new one need not shrink or stay partly on the CPU."""
        shared = SHARED_BACKENDS if session.target in SHARED_BACKENDS else (session.target,)
        rivals = {
            other: resident
            for other, resident in self._residents().items()
            if other.target in shared and not other.entry.preload
        }
        going = idle_victims(rivals, session.details.shortfall)
        for victim in going:
            logger.info("%s: unloaded to make room for %s", victim.entry.id, session.entry.id)
            victim.unload()
        await all_gone(going)

    def _victims(self, entry: ModelEntry, memory: int) -> list[Session] | None:
        budget = ResidencyLimits(self._config().max_loaded_models, self._config().memory_for_models)
        return victims(self._residents(), Resident(memory, not entry.is_classifier), budget)

    def _residents(self) -> dict[Session, Resident]:
        return {
            session: Resident(
                session.details.memory,
                counted=not session.entry.is_classifier,
                pinned=self._config().is_prefilter(session.entry) and session.state != "unloading",
                leaving=session.state == "unloading",
                busy=session.busy,
                last_used=session.last_used,
            )
            for session in self._sessions
            if session.resident
        }


async def all_gone(sessions: list[Session]) -> None:
    if sessions:
        await asyncio.wait([session.gone for session in sessions])
