"""The one way to the ad filter: it scores texts, judges them, and takes the operator's labels."""

import hashlib
import logging
from collections import Counter

from cachetools import LRUCache
from msgspec.structs import replace

from gateway.config.settings import Moderation
from gateway.errors import GatewayError
from gateway.moderation.behaviour import Behaviour, fingerprint
from gateway.moderation.reading import UserInput
from gateway.moderation.review import ReviewLog
from gateway.moderation.teaching import Teacher
from gateway.moderation.verdicts import Decision, Unscored, Verdict
from gateway.neutral.caller import Caller
from gateway.neutral.events import Scored
from gateway.neutral.requests import ClassifyRequest
from gateway.neutral.utterances import Utterance
from gateway.sessions.manager import SessionManager
from gateway.sessions.session import Session
from gateway.storage.ids import new_id
from gateway.storage.labels import LabelStore
from gateway.storage.records import Document

REMEMBERED_UTTERANCES = 65_536

logger = logging.getLogger(__name__)


class Moderator:
    def __init__(self, manager: SessionManager, labels: LabelStore, log: ReviewLog) -> None:
        self._manager, self.labels, self.log = manager, labels, log
        self._teacher = Teacher()
        self._behaviour = Behaviour()
        self._counted: LRUCache[bytes, bool] = LRUCache(REMEMBERED_UTTERANCES)
        self.verdicts: Counter[tuple[str, str, str]] = Counter()
        """Screened requests by verdict, and by the classifier's model and backend."""

    async def screen(
        self,
        policies: list[Moderation],
        texts: list[list[str]],
        given: UserInput,
        caller: Caller,
        received: float,
    ) -> Decision:
        """Decide on a request. `texts` has what is read of each of the texts of `given`."""
        if policies and not texts:
            return Decision(Unscored("not_evaluated", "The request has no user message."))
        decision = Decision()
        for policy in policies:
            latest = await self._apply(policy, texts, given, caller, received)
            flagged = isinstance(decision.outcome, Verdict) and decision.outcome.flagged
            if latest.refusal or not flagged:  # a request's own classifier cannot clear a flag
                decision = latest
            if decision.refusal:
                break
        return decision

    async def blocked_names(
        self, policies: list[Moderation], names: list[str], caller: Caller
    ) -> set[str]:
        """Find the names that are ads. They are too short to judge well, and refuse no request."""
        blocked: set[str] = set()
        for policy in policies:
            if names and policy.mode == "block":
                scored = zip(
                    names, (await self.score(policy.model, names, caller)).scores, strict=True
                )
                blocked |= {name for name, score in scored if score >= policy.threshold}
        return blocked

    async def judge_others(
        self, policy: Moderation, said: list[Utterance], asker: Caller
    ) -> Verdict:
        """Score what was said beside a request, or before it. Nothing is kept or counted."""
        texts = [text for utterance in said for text in utterance.texts]
        try:
            verdict = Verdict(policy, await self.score(policy.model, texts, asker))
        except GatewayError as error:
            raise _without_score(policy, error).refusal or error from None
        return verdict.grouped([len(utterance.texts) for utterance in said])

    def is_new(self, key: str, utterance: Utterance) -> bool:
        """Return whether these words have not been counted, since a framework sends them again."""
        return _identity(key, utterance) not in self._counted

    def note_counted(self, key: str, utterance: Utterance, *, flagged: bool) -> None:
        self._counted[_identity(key, utterance)] = flagged

    def was_flagged(self, key: str, utterance: Utterance) -> bool:
        return self._counted.get(_identity(key, utterance), False)

    def weighed(self, verdict: Verdict, texts: list[str], sender: Caller) -> Verdict:
        """Add the evidence of the sender's and others' behaviour to new texts' scores."""
        results = [
            self._behaviour.weigh(
                verdict.suspect(index) or text,
                verdict.scores[index],
                verdict.stages(index),
                sender,
                verdict.policy.threshold,
            )
            for index, text in enumerate(texts)
        ]
        scores = [score for score, _ in results]
        if scores == verdict.scores:
            return verdict
        stages = [stages for _, stages in results]
        return Verdict(verdict.policy, replace(verdict.scored, scores=scores, stages=stages))

    async def judge(
        self,
        session: Session,
        policy: Moderation,
        texts: list[str],
        caller: Caller,
        received: float,
    ) -> Verdict:
        """Score the texts, and offer the doubtful ones for review."""
        verdict = Verdict(policy, await self._score(session, texts, caller))
        verdict = self.weighed(verdict, texts, caller)
        self.log.offer(verdict, texts, caller, received)
        return verdict

    async def score(self, model: str, texts: list[str], caller: Caller) -> Scored:
        """Score texts that are neither kept nor counted."""
        async with self._manager.use(self._manager.config.entry(model)) as session:
            return await self._score(session, texts, caller)

    async def add_labels(
        self, texts: dict[str, bool], review_ids: dict[str, str]
    ) -> list[Document]:
        await self.log.flush()  # a label notes whose reviews it came from
        added = await self.labels.add(texts, review_ids)
        await self.refresh()
        return added

    async def delete_labels(self, ids: list[str]) -> None:
        await self.labels.delete(ids)
        await self.refresh()

    async def refresh(self) -> None:
        """Put the stored labels in force."""
        labels = await self._teacher.read_labels(self.labels)
        self._behaviour.cleared = {fingerprint(each.text) for each in labels if not each.is_ad}
        await self._teacher.teach_all(self._manager.sessions)

    async def use_lists(self, policy: Moderation | None) -> None:
        self._teacher.set_lists(policy)
        await self._teacher.teach_all(self._manager.sessions)

    async def _score(self, session: Session, texts: list[str], caller: Caller) -> Scored:
        await self._teacher.prepare(session)
        request = ClassifyRequest(
            id=new_id(""), caller=caller.key, end_user=caller.user, texts=texts
        )
        return await session.ask(request, Scored)

    async def _apply(
        self,
        policy: Moderation,
        texts: list[list[str]],
        given: UserInput,
        caller: Caller,
        received: float,
    ) -> Decision:
        try:
            async with self._manager.use(self._manager.config.entry(policy.model)) as session:
                parts = [part for text in texts for part in text]
                verdict = await self.judge(session, policy, parts, caller, received)
        except GatewayError as error:
            self.verdicts["unscored", policy.model, ""] += 1
            return _without_score(policy, error)
        verdict = verdict.grouped(list(map(len, texts)))
        self.verdicts[verdict.name, policy.model, session.backend] += 1
        self.log.count(verdict)
        return Decision(verdict, _refusal(verdict, given) if verdict.name == "blocked" else None)


def _identity(key: str, utterance: Utterance) -> bytes:
    return hashlib.sha256(repr((key, utterance.author, utterance.written)).encode()).digest()[:16]


def _refusal(verdict: Verdict, given: UserInput) -> GatewayError:
    flagged = [
        index
        for index, score in zip(given.indexes, verdict.scores, strict=True)
        if index is not None and score >= verdict.policy.threshold
    ]
    message = "This request was refused because it looks like an advertisement."
    return GatewayError(message, param=given.param, code="content_filter", flagged=flagged)


def _without_score(policy: Moderation, error: GatewayError) -> Decision:
    unscored = Unscored(
        "moderation_unavailable", f"The ad filter did not score this request. {error}"
    )
    if policy.mode == "score":
        logger.warning("%s", unscored.message)
        return Decision(unscored)
    status = 429 if error.status == 429 else 503
    refusal = GatewayError(
        unscored.message, status, code=unscored.code, retry_after=error.retry_after
    )
    return Decision(unscored, refusal)
