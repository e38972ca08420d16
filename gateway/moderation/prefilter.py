"""The pre-filter: what it reads, and what a verdict or a failure means for a request."""

import logging
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile

from gateway.config.settings import Config, Moderation
from gateway.errors import GatewayError
from gateway.moderation.scorer import Scorer
from gateway.neutral.requests import Message
from gateway.sessions.manager import SessionManager

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    policy: Moderation
    scores: list[float]

    @property
    def flagged(self) -> bool:
        return max(self.scores) >= self.policy.threshold


@dataclass(frozen=True)
class Unscored:
    code: str
    message: str


def new_user_texts(messages: list[Message]) -> list[str]:
    """What the user has said since the assistant last spoke."""
    latest = takewhile(lambda message: message.role != "assistant", reversed(messages))
    return [message.content for message in latest if message.role == "user"][::-1]


def policies(config: Config, asked: Moderation | None) -> list[Moderation]:
    """A request can add to the operator's policy, and never take from it."""
    own = config.moderation
    if own and asked and own.model == asked.model:
        return [asked if asked.mode == "block" else own]
    return [policy for policy in (own, asked) if policy]


class Prefilter:
    def __init__(self, manager: SessionManager, scorer: Scorer) -> None:
        self._manager, self._scorer = manager, scorer
        self.verdicts: Counter[tuple[str, str, str]] = Counter()
        """By verdict, and the classifier's model and backend."""

    async def screen(
        self, policy: Moderation, texts: list[str], caller: str, param: str
    ) -> Verdict | Unscored:
        """Raises what the request must be refused with."""
        if not texts:
            return Unscored("not_evaluated", "No user's text follows the last assistant turn.")
        try:
            async with self._manager.use(self._manager.config.entry(policy.model)) as session:
                verdict = Verdict(policy, await self._scorer.score(session, texts, caller))
        except GatewayError as error:
            self.verdicts["unscored", policy.model, ""] += 1
            return _unscored(policy, error)
        name = (
            {"score": "flagged", "block": "blocked"}[policy.mode] if verdict.flagged else "passed"
        )
        self.verdicts[name, policy.model, session.backend] += 1
        if name == "blocked":
            message = "This request was refused because it looks like an advertisement."
            raise GatewayError(message, param=param, code="content_filter")
        return verdict


def _unscored(policy: Moderation, error: GatewayError) -> Unscored:
    message = f"The ad filter did not score this request. {error}"
    if policy.mode == "block":
        status = 429 if error.status == 429 else 503
        raise GatewayError(message, status, None, "moderation_unavailable", error.retry_after)
    logger.warning("%s", message)
    return Unscored("moderation_unavailable", message)
