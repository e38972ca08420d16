"""Applies the pre-filter to one request: the asker answers for their own words, and no others."""

from collections import Counter
from dataclasses import dataclass, field

from gateway.access.clients import NO_PROFILE, Profile, utterances
from gateway.access.standings import Standing
from gateway.api.core.meter import Meter
from gateway.api.core.services import Services
from gateway.config.settings import Moderation
from gateway.errors import GatewayError
from gateway.moderation.behaviour import BEHAVIOURS
from gateway.moderation.omission import without_names, without_utterances
from gateway.moderation.reading import UserInput, last_user_turn, speakers
from gateway.moderation.verdicts import Unscored, Verdict, never_blocking
from gateway.neutral.caller import Caller
from gateway.neutral.requests import ChatRequest, Message
from gateway.neutral.utterances import Utterance


@dataclass
class Speech:
    """The words of a chat's user messages, by whom they count against."""

    turn: list[Message]
    own: list[Utterance] = field(default_factory=list)
    bystanders: list[Utterance] = field(default_factory=list)
    """Other people's words in the last turn."""
    history: list[Utterance] = field(default_factory=list)

    @classmethod
    def of(cls, request: ChatRequest, profile: Profile, speaker: str) -> "Speech":
        speech = cls(last_user_turn(request.messages))
        in_turn = set(map(id, speech.turn))
        for message in request.messages:
            if id(message) in in_turn:
                for each in utterances(profile, message):
                    (speech.own if each.author == speaker else speech.bystanders).append(each)
            elif message.role == "user" and profile is not NO_PROFILE:
                speech.history += utterances(profile, message)
        return speech

    def own_texts(self) -> list[list[str]]:
        """Return the asker's texts in each message of the turn."""
        texts: dict[int, list[str]] = {id(message): [] for message in self.turn}
        for utterance in self.own:
            texts[id(utterance.message)] += utterance.texts
        return list(texts.values())


def without_floods(request: ChatRequest, profile: Profile, most_bytes: int) -> ChatRequest:
    """Leave out bystanders' longest words in each message, so that none can fill the context."""
    left_out = []
    for message in request.messages:
        if message.role != "user" or len(message.content.encode()) <= most_bytes:
            continue
        said = list(utterances(profile, message))
        asker = next((each.author for each in reversed(said) if each.author is not None), "")
        sizes = {each: len(each.written.encode()) for each in said if each.author != asker}
        total = 0
        for utterance in sorted(sizes, key=sizes.__getitem__):
            total += sizes[utterance]
            if total > most_bytes:
                left_out.append(utterance)
    return without_utterances(request, left_out) if left_out else request


class Screening:
    def __init__(self, services: Services, meter: Meter, policies: list[Moderation]) -> None:
        self._services, self._moderator = services, services.moderator
        self._meter, self._caller, self._policies = meter, meter.caller, policies
        self._own_policies = never_blocking(policies) if meter.standing.is_trusted else policies
        self.verdict: Verdict | Unscored | None = None

    async def check(self, texts: list[list[str]], given: UserInput) -> None:
        """Refuse the request if the caller's own texts are an ad."""
        decision = await self._moderator.screen(
            self._own_policies, texts, given, self._caller, self._meter.received
        )
        self.verdict = decision.outcome
        self._meter.note_verdict(decision.outcome)
        if decision.refusal:
            raise decision.refusal

    async def check_chat(
        self, request: ChatRequest, speech: Speech, given: UserInput, profile: Profile
    ) -> ChatRequest:
        """Refuse the asker's ad. Return the request without anyone else's, or a banned user's."""
        if profile is not NO_PROFILE:
            self._set_aside_refused(speech, profile)
        others = [*speech.bystanders, *speech.history]
        left_out = [each for each in others if self._standing(each).ban]
        for policy in self._policies:
            left_out += await self._others_ads(policy, speech)
        try:
            await self.check(speech.own_texts(), given)
        finally:
            if profile is not NO_PROFILE:
                self._note_flagged(speech)
        names = speakers(request)
        ads = await self._moderator.blocked_names(self._own_policies, names, self._caller)
        request = without_utterances(request, left_out) if left_out else request
        return without_names(request, ads) if ads else request

    def _note_flagged(self, speech: Speech) -> None:
        """Remember the asker's flagged words, which may come again as a bystander's."""
        if isinstance(self.verdict, Verdict) and self.verdict.flagged:
            is_raised = any(BEHAVIOURS & set(each) for each in self.verdict.scored.stages)
            for each in speech.own:
                self._moderator.note_counted(self._caller.key, each, flagged=is_raised)

    def _set_aside_refused(self, speech: Speech, profile: Profile) -> None:
        """Move to the history the asker's earlier words that were refused, and are sent again."""
        own = []
        for each in speech.own:
            newest = speech.own[-1]
            is_newest = each is newest or (
                profile.words_come_first and each.message is newest.message
            )
            if is_newest or self._moderator.is_new(self._caller.key, each):
                own.append(each)
            else:
                speech.history.append(each)
        speech.own = own

    async def _others_ads(self, policy: Moderation, speech: Speech) -> list[Utterance]:
        """Count bystanders' ads against them, and return all the ads that this policy blocks.

        The history is read again, so that each turn's prompt begins as the last one's did.
        """
        blocks = policy.mode == "block"
        if not (said := [*speech.bystanders, *(speech.history if blocks else [])]):
            return []
        try:
            verdict = await self._moderator.judge_others(policy, said, self._caller)
        except GatewayError:
            if blocks:
                raise
            return []
        for index, utterance in enumerate(speech.bystanders):
            self._count(utterance, verdict.only(index))
        if not blocks:
            return []
        ads = (each for index, each in enumerate(said) if self._is_ad(each, verdict.only(index)))
        return [each for each in ads if not self._standing(each).is_trusted]

    def _count(self, utterance: Utterance, verdict: Verdict) -> None:
        moderator, key, received = self._moderator, self._caller.key, self._meter.received
        if not moderator.is_new(key, utterance):
            return
        author = Caller(key, utterance.author or "")
        verdict = moderator.weighed(verdict, [utterance.written], author)
        moderator.note_counted(key, utterance, flagged=verdict.flagged)
        moderator.log.offer(verdict, [utterance.written], author, received)
        if verdict.flagged:
            self._services.history.add(author, self._meter.model, received, Counter(flagged=1))

    def _is_ad(self, utterance: Utterance, verdict: Verdict) -> bool:
        """Words that behaviour once flagged stay flagged, until a label says otherwise."""
        was_flagged = self._moderator.was_flagged(self._caller.key, utterance)
        return verdict.flagged or (was_flagged and "labels" not in verdict.stages(0))

    def _standing(self, utterance: Utterance) -> Standing:
        return self._services.standings.of(Caller(self._caller.key, utterance.author or ""))
