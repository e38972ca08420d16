"""The pre-filter: what it reads, and what a verdict or a failure means for a request."""

import logging
from dataclasses import dataclass
from itertools import takewhile

from gateway.config import Config, Moderation
from gateway.errors import GatewayError
from gateway.generation import Message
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


async def screen(
    manager: SessionManager, scorer: Scorer, policy: Moderation, texts: list[str]
) -> Verdict | Unscored:
    """Raises what the request must be refused with."""
    if not texts:
        return Unscored("not_evaluated", "No user's text follows the last assistant turn.")
    try:
        session = await manager.resolve(manager.config.entry(policy.model))
        verdict = Verdict(policy, await scorer.score(session, texts))
    except GatewayError as error:
        message = f"The ad filter did not score this request. {error}"
        if policy.mode == "score":
            logger.warning("%s", message)
            return Unscored("moderation_unavailable", message)
        status = 429 if error.status == 429 else 503
        raise GatewayError(
            message, status, code="moderation_unavailable", retry_after=error.retry_after
        ) from error
    if policy.mode == "block" and verdict.flagged:
        message = "This request was refused because it looks like an advertisement."
        raise GatewayError(message, param="messages", code="content_filter")
    return verdict
