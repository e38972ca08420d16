"""Keeps each classifier's worker in step with the operator's labels and lists."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from gateway.config.settings import Moderation
from gateway.errors import GatewayError
from gateway.neutral.events import Taught
from gateway.neutral.requests import Label, TeachRequest
from gateway.sessions.session import Session
from gateway.storage.ids import new_id
from gateway.storage.labels import LabelStore

OPERATOR = "operator"  # a caller of its own, so that no key's full queue can refuse it


@dataclass(frozen=True, eq=False)
class _Lesson:
    labels: dict[str, Label] = field(default_factory=dict)
    allow: list[str] = field(default_factory=list)
    deny: list[str] = field(default_factory=list)


class Teacher:
    def __init__(self) -> None:
        self._lesson = self._nothing = _Lesson()
        self._taught: WeakKeyDictionary[Session, _Lesson] = WeakKeyDictionary()
        self._reading = asyncio.Lock()
        self._teaching: WeakKeyDictionary[Session, asyncio.Task[None]] = WeakKeyDictionary()

    async def update(self, store: LabelStore, policy: Moderation | None) -> None:
        async with self._reading:
            labels = {label.id: label for label in await store.all()}
            self._lesson = _Lesson(labels, policy.allow, policy.deny) if policy else _Lesson(labels)

    async def teach(self, session: Session) -> None:
        """Send a worker what it lacks. A new one, as after a crash, lacks everything."""
        if "learning" not in session.details.capabilities:
            return
        while self._taught.get(session, self._nothing) is not self._lesson:
            if session not in self._teaching:
                self._teaching[session] = asyncio.create_task(self._send_changes(session))
            await asyncio.shield(self._teaching[session])  # it outlives a caller who leaves

    async def teach_all(self, sessions: Iterable[Session]) -> None:
        for session in [each for each in sessions if each.state == "loaded"]:
            with suppress(GatewayError):  # it has died, and its successor is taught on first use
                await self.teach(session)

    async def _send_changes(self, session: Session) -> None:
        known, lesson = self._taught.get(session, self._nothing).labels, self._lesson
        request = TeachRequest(
            id=new_id(""),
            caller=OPERATOR,
            added=[label for label in lesson.labels.values() if label.id not in known],
            removed=[label_id for label_id in known if label_id not in lesson.labels],
            allow=lesson.allow,
            deny=lesson.deny,
        )
        try:
            await session.ask(request, Taught)
            self._taught[session] = lesson
        finally:
            del self._teaching[session]
