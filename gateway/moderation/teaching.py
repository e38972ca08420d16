"""Keeps each classifier's worker in step with the operator's labels and lists."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary, WeakSet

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
        self._failed: WeakSet[Session] = WeakSet()
        self._reading = asyncio.Lock()
        self._teaching: WeakKeyDictionary[Session, asyncio.Task[None]] = WeakKeyDictionary()

    async def read_labels(self, store: LabelStore) -> list[Label]:
        async with self._reading:
            labels = {label.id: label for label in await store.all()}
            self._lesson = replace(self._lesson, labels=labels)
            return list(labels.values())

    def set_lists(self, policy: Moderation | None) -> None:
        allow, deny = (policy.allow, policy.deny) if policy else ([], [])
        self._lesson = replace(self._lesson, allow=allow, deny=deny)

    async def prepare(self, session: Session) -> None:
        """Wait for a new worker's first lesson. During a later one it goes on scoring."""
        if session not in self._taught or session in self._failed:
            await self.teach(session)

    async def teach(self, session: Session) -> None:
        """Send a worker what it lacks. A new one, as after a crash, lacks everything."""
        if "learning" not in session.details.capabilities:
            return
        while self._taught.get(session, self._nothing) is not self._lesson:
            if session not in self._teaching:
                self._teaching[session] = asyncio.create_task(self._send_changes(session))
            await asyncio.shield(self._teaching[session])  # it outlives a caller who leaves

    async def teach_all(self, sessions: Iterable[Session]) -> None:
        for session in [each for each in sessions if each.state != "loading"]:
            try:
                await self.teach(session)
            except GatewayError:
                self._failed.add(session)  # if it has not died, its next use waits for a retry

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
            self._failed.discard(session)
        finally:
            del self._teaching[session]
