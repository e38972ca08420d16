"""Scores texts on a classifier's session, once it knows the operator's labels and lists."""

import asyncio
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from gateway.config.settings import Config
from gateway.neutral.caller import Caller
from gateway.neutral.events import Scored, Taught
from gateway.neutral.requests import ClassifyRequest, Label, TeachRequest
from gateway.sessions.session import Session
from gateway.storage.ids import new_id
from gateway.storage.labels import LabelStore

OPERATOR = "operator"  # a caller of its own, so that no key's full queue can refuse it


@dataclass(frozen=True, eq=False)
class _Lesson:
    labels: dict[str, Label] = field(default_factory=dict)
    allow: list[str] = field(default_factory=list)
    deny: list[str] = field(default_factory=list)


class Scorer:
    def __init__(self, labels: LabelStore) -> None:
        self._labels = labels
        self._lesson = self._nothing = _Lesson()
        self._taught: WeakKeyDictionary[Session, _Lesson] = WeakKeyDictionary()
        self._reading = asyncio.Lock()
        self._teaching: WeakKeyDictionary[Session, asyncio.Task[None]] = WeakKeyDictionary()

    async def refresh(self, config: Config) -> None:
        """Read the labels and lists again. Whatever is scored from now on goes by them."""
        async with self._reading:
            labels = {label.id: label for label in await self._labels.all()}
            own = config.moderation
            self._lesson = _Lesson(labels, own.allow if own else [], own.deny if own else [])

    async def teach(self, session: Session) -> None:
        """A new worker knows nothing, so this also brings one back after a crash."""
        if "learning" not in session.details.capabilities:
            return
        while self._taught.get(session, self._nothing) is not self._lesson:
            if session not in self._teaching:
                self._teaching[session] = asyncio.create_task(self._send_changes(session))
            await asyncio.shield(self._teaching[session])  # it outlives a caller who leaves

    async def score(self, session: Session, texts: list[str], caller: Caller) -> Scored:
        await self.teach(session)
        request = ClassifyRequest(
            id=new_id(""), caller=caller.key, end_user=caller.user, texts=texts
        )
        return await session.ask(request, Scored)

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
