"""Maps entries to sessions. One event loop owns this state, so it has no locks."""

import asyncio
from functools import cached_property

from gateway.config import Config, ModelEntry
from gateway.errors import GatewayError
from gateway.sessions.placement import usable_backends
from gateway.sessions.probe import EngineInfo, probe_engines
from gateway.sessions.session import Session

RETRY_LOAD_SECONDS = 5


class SessionManager:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.sessions: list[Session] = []
        """Every session whose worker may still exist, oldest first."""

    @cached_property
    def _probe(self) -> asyncio.Task[dict[str, EngineInfo]]:
        return asyncio.create_task(probe_engines())

    async def engines(self) -> dict[str, EngineInfo]:
        return await asyncio.shield(self._probe)

    async def resolve(
        self, entry: ModelEntry, preferred_backend: str | None = None, *, patient: bool = False
    ) -> Session:
        """A loaded session: on the preferred backend if that can be had, else on the best."""
        backends = entry.allowed_backends
        if backends != [
            "cpu"
        ]:  # every machine has that one, so the start need not wait for a probe
            backends = usable_backends(entry, (await self.engines())[entry.engine])
        now = asyncio.get_running_loop().time()
        deadline = None if patient else now + self.config.load_wait_seconds
        if preferred_backend is not None and preferred_backend in backends[1:]:
            try:
                return await self._loaded(entry, preferred_backend, deadline)
            except GatewayError as error:
                if error.code != "model_load_failed":
                    raise
        return await self._loaded(entry, backends[0], deadline)

    def sessions_of(self, entry: ModelEntry) -> list[Session]:
        return [session for session in self.sessions if session.entry.id == entry.id]

    async def unload(self, entry: ModelEntry) -> None:
        """Return once the entry's sessions have answered their requests and are gone."""
        sessions = self.sessions_of(entry)
        for session in sessions:
            session.unload()
        await _all_gone(sessions)

    async def close(self) -> None:
        for session in self.sessions:
            session.unload(drain=False)
        await _all_gone(list(self.sessions))

    async def _loaded(self, entry: ModelEntry, backend: str, deadline: float | None) -> Session:
        session = self._open(entry, backend)
        try:
            async with asyncio.timeout_at(deadline):
                await session.settled.wait()
        except TimeoutError:
            message = f"The model {entry.id!r} is not loaded yet ({session.progress})."
            raise GatewayError(message, 503, "model", "model_loading", RETRY_LOAD_SECONDS) from None
        if session.load_error:
            raise session.load_error
        if session.state != "loaded":  # unloaded in the moment since its load
            return await self._loaded(entry, backend, deadline)
        return session

    def _open(self, entry: ModelEntry, backend: str) -> Session:
        earlier = [session for session in self.sessions_of(entry) if session.target == backend]
        if earlier and earlier[-1].state != "unloading":
            return earlier[-1]
        # A successor waits for the memory of the session that it replaces.
        session = Session(entry, backend, after=_all_gone(earlier))
        self.sessions.append(session)
        session.gone.add_done_callback(lambda _: self.sessions.remove(session))
        return session


async def _all_gone(sessions: list[Session]) -> None:
    if sessions:
        await asyncio.wait([session.gone for session in sessions])
