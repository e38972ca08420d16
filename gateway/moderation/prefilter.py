"""The pre-filter: what a verdict or a failure means for a request."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

from gateway.config.settings import Config, Moderation
from gateway.errors import GatewayError
from gateway.moderation.scorer import Scorer
from gateway.sessions.manager import SessionManager

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    policy: Moderation
    scores: list[float]

    @property
    def flagged(self) -> bool:
        return max(self.scores) >= self.policy.threshold

    @property
    def name(self) -> Literal["passed", "flagged", "blocked"]:
        if not self.flagged:
            return "passed"
        return "blocked" if self.policy.mode == "block" else "flagged"


@dataclass(frozen=True)
class Unscored:
    code: str
    message: str


@dataclass(frozen=True)
class Decision:
    outcome: Verdict | Unscored | None = None
    """None where no policy applies."""
    refusal: GatewayError | None = None
    """What the request must be refused with, if it must."""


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
    def __init__(self, manager: SessionManager, scorer: Scorer) -> None:
        self._manager, self._scorer = manager, scorer
        self.verdicts: Counter[tuple[str, str, str]] = Counter()
        """By verdict, and the classifier's model and backend."""

    async def screen(
        self, policies: list[Moderation], texts: list[str], caller: str, param: str
    ) -> Decision:
        decision = Decision()
        for policy in policies:
            latest = await self._apply(policy, texts, caller, param)
            if latest.refusal:
                return latest
            if not (isinstance(decision.outcome, Verdict) and decision.outcome.flagged):
                decision = latest  # a request's own classifier cannot clear a flag
        return decision

    async def _apply(
        self, policy: Moderation, texts: list[str], caller: str, param: str
    ) -> Decision:
        if not texts:
            reason = "No user's text follows the last assistant turn."
            return Decision(Unscored("not_evaluated", reason))
        try:
            async with self._manager.use(self._manager.config.entry(policy.model)) as session:
                verdict = Verdict(policy, await self._scorer.score(session, texts, caller))
        except GatewayError as error:
            self.verdicts["unscored", policy.model, ""] += 1
            return _without_score(policy, error)
        self.verdicts[verdict.name, policy.model, session.backend] += 1
        if verdict.name != "blocked":
            return Decision(verdict)
        message = "This request was refused because it looks like an advertisement."
        return Decision(verdict, GatewayError(message, param=param, code="content_filter"))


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
