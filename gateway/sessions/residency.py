"""Reserves memory for sessions in the order that they ask, so models which take turns all run."""

import asyncio
from collections.abc import Callable

from pydantic import ByteSize

from gateway.config.entry import ModelEntry
from gateway.config.settings import Config
from gateway.sessions.eviction import Budget, Resident, victims
from gateway.sessions.session import Session, load_failure

WOULD_EVICT = "would_evict"


class Residency:
    def __init__(self, sessions: list[Session], config: Callable[[], Config]) -> None:
        self._sessions, self._config = sessions, config
        self._turn = asyncio.Lock()

    def fits_now(self, entry: ModelEntry, memory: int) -> bool:
        """Whether it fits now, and takes nothing that another waits for."""
        may_pass = entry.is_classifier or not self._turn.locked()
        return may_pass and self._victims(entry, memory) == []

    async def reserve(self, session: Session, *, may_evict: bool) -> None:
        entry, memory = session.entry, session.details.memory
        if entry.is_classifier and not self._config().serves(entry):
            return  # a reload's pre-filter, which loads while the old one and its limits stand
        if not entry.is_classifier:
            older = self._sessions[: self._sessions.index(session)]
            place = entry.id, session.target
            replaced = [each for each in older if (each.entry.id, each.target) == place]
            await all_gone(replaced if self._config().serves(entry) else [])
        if self.fits_now(entry, memory):
            return
        if not may_evict:
            raise load_failure(entry, "it would evict another", WOULD_EVICT)
        async with self._turn:
            while going := self._victims(entry, memory):
                for victim in going:
                    await victim.settled.wait()  # those who waited for it are served first
                    victim.unload()
                await all_gone(going)
        if going is None:
            pinned = sum(each.memory for each in self._residents().values() if each.pinned)
            cause = f"it needs about {_size(memory)}, and memory_limit is "
            cause += _size(self._config().memory_limit or 0)
            cause += f", of which the pre-filter has {_size(pinned)}" if pinned else ""
            cache = self._config().cache_memory
            cause += f", and cache_memory takes {_size(cache)} of it" if cache else ""
            raise load_failure(entry, cause, "model_too_large")

    def _victims(self, entry: ModelEntry, memory: int) -> list[Session] | None:
        budget = Budget(self._config().max_loaded_models, self._config().memory_for_models)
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


def _size(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")
