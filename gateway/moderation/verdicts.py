"""Which policies apply to a request, and what they make of it."""

from dataclasses import dataclass, replace
from typing import Literal

from gateway.config.settings import Config, Moderation
from gateway.errors import GatewayError
from gateway.neutral.events import Scored


@dataclass(frozen=True)
class AskedPolicy:
    """What a request asks of the pre-filter."""

    model: str | None
    mode: Literal["score", "block"]


def policies(
    config: Config, asked: AskedPolicy | None, of_key: Literal["off", "score", "block"] | None
) -> list[Moderation]:
    """A key's setting replaces the operator's mode. A request can only add to the result."""
    own = config.moderation
    if own and of_key:
        own = None if of_key == "off" else own.model_copy(update={"mode": of_key})
    if not asked:
        return [own] if own else []
    try:
        model = config.classifier(asked.model).id
    except GatewayError as error:
        raise replace(error, status=400, param="moderation") from None
    added = Moderation(model=model, mode=asked.mode, threshold=config.threshold)
    if own and own.model == model:
        return [own.model_copy(update={"mode": "block"}) if added.mode == "block" else own]
    return [own, added] if own else [added]


def never_blocking(applying: list[Moderation]) -> list[Moderation]:
    return [policy.model_copy(update={"mode": "score"}) for policy in applying]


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

    def suspect(self, text: int) -> str:
        return self.scored.suspects[text] if self.scored.suspects else ""

    def only(self, text: int) -> "Verdict":
        result = [self.scores[text]], [self.stages(text)], [self.suspect(text)]
        return Verdict(self.policy, Scored(self.scored.request_id, *result))

    def grouped(self, sizes: list[int]) -> "Verdict":
        """Give each run of texts, such as the parts of one message, the result of its highest."""
        scores, stages, suspects, start = [], [], [], 0
        for size in sizes:
            top = max(range(start, start + size), key=self.scores.__getitem__, default=None)
            scores.append(0.0 if top is None else self.scores[top])
            stages.append([] if top is None else self.stages(top))
            suspects.append("" if top is None else self.suspect(top))
            start += size
        return Verdict(self.policy, Scored(self.scored.request_id, scores, stages, suspects))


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
