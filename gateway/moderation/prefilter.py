"""The pre-filter: what a verdict or a failure means for a request."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

from gateway.config.settings import Config, Moderation
from gateway.errors import GatewayError
from gateway.moderation.reading import UserInput
from gateway.moderation.review import ReviewQueue
from gateway.moderation.scorer import Scorer
from gateway.moderation.tally import ScoreTally
from gateway.moderation.verdicts import Decision, Unscored, Verdict
from gateway.neutral.caller import Caller
from gateway.sessions.manager import SessionManager

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AskedPolicy:
    """What a request asks of the pre-filter."""

    model: str | None
    mode: Literal["score", "block"]


def policies(config: Config, asked: AskedPolicy | None) -> list[Moderation]:
    """A request can add to the operator's policy, and never take from it."""
    own = config.moderation
    if not asked:
        return [own] if own else []
    try:
        model = config.classifier(asked.model).id
    except GatewayError as error:
        raise replace(error, status=400, param="moderation") from None
    added = Moderation(model=model, mode=asked.mode, threshold=config.threshold)
    if own and own.model == model:
        return [added if added.mode == "block" else own]
    return [own, added] if own else [added]


class Prefilter:
    def __init__(
        self, manager: SessionManager, scorer: Scorer, reviews: ReviewQueue, tally: ScoreTally
    ) -> None:
        self._manager, self._scorer, self._reviews = manager, scorer, reviews
        self._tally = tally
        self.verdicts: Counter[tuple[str, str, str]] = Counter()
        """By verdict, and the classifier's model and backend."""

    async def screen(
        self, policies: list[Moderation], texts: list[str], given: UserInput, caller: Caller
    ) -> Decision:
        """`texts` are those of `given`, with any token ids spelled out."""
        if not texts:
            return Decision(Unscored("not_evaluated", "The request has no user message."))
        decision = Decision()
        for policy in policies:
            latest = await self._apply(policy, texts, given, caller)
            flagged = isinstance(decision.outcome, Verdict) and decision.outcome.flagged
            if latest.refusal or not flagged:  # a request's own classifier cannot clear a flag
                decision = latest
            if decision.refusal:
                break
        return decision

    async def blocked_names(
        self, policies: list[Moderation], names: list[str], caller: Caller
    ) -> set[str]:
        """Those that are ads. A nickname is too short to judge well, so it refuses no request."""
        blocked: set[str] = set()
        for policy in policies:
            if names and policy.mode == "block":
                async with self._manager.use(self._manager.config.entry(policy.model)) as session:
                    scores = (await self._scorer.score(session, names, caller)).scores
                scored = zip(names, scores, strict=True)
                blocked |= {name for name, score in scored if score >= policy.threshold}
        return blocked

    async def _apply(
        self, policy: Moderation, texts: list[str], given: UserInput, caller: Caller
    ) -> Decision:
        try:
            async with self._manager.use(self._manager.config.entry(policy.model)) as session:
                verdict = Verdict(policy, await self._scorer.score(session, texts, caller))
        except GatewayError as error:
            self.verdicts["unscored", policy.model, ""] += 1
            return _without_score(policy, error)
        self.verdicts[verdict.name, policy.model, session.backend] += 1
        self._reviews.offer(verdict, texts, caller)
        self._tally.count(verdict)
        return Decision(verdict, _refusal(verdict, given) if verdict.name == "blocked" else None)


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
