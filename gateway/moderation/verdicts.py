"""What the pre-filter makes of a request."""

from dataclasses import dataclass
from typing import Literal

from gateway.config.settings import Moderation
from gateway.errors import GatewayError
from gateway.neutral.events import Scored


@dataclass(frozen=True)
class Verdict:
    policy: Moderation
    scored: Scored

    @property
    def scores(self) -> list[float]:
        return self.scored.scores

    @property
    def flagged(self) -> bool:
        return max(self.scores) >= self.policy.threshold

    @property
    def name(self) -> Literal["passed", "flagged", "blocked"]:
        if not self.flagged:
            return "passed"
        return "blocked" if self.policy.mode == "block" else "flagged"

    def stages(self, text: int) -> list[str]:
        return self.scored.stages[text] if self.scored.stages else []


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
