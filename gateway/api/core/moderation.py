"""The pre-filter on the wire: a request's `moderation` field, and the verdict in its answer."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from gateway.api.core.bodies import WireModel
from gateway.errors import GatewayError
from gateway.moderation.verdicts import AskedPolicy, Unscored, Verdict

OUTPUT = Unscored("not_evaluated", "Answers are not moderated.")


class _Mode(WireModel):
    mode: Literal["score", "block"] = "score"


class _Policy(WireModel):
    input: _Mode = _Mode()
    output: _Mode = _Mode()


class ModerationField(WireModel):
    model: str | None = Field(None, max_length=256)
    policy: _Policy = _Policy()

    def to_policy(self) -> AskedPolicy:
        if self.policy.output.mode == "block":
            param = "moderation.policy.output"
            raise GatewayError(f"{param}: {OUTPUT.message}", 400, param, "unsupported_parameter")
        return AskedPolicy(self.model, self.policy.input.mode)


class ModerationResult(TypedDict):
    flagged: bool
    categories: dict[str, bool]
    category_scores: dict[str, float]
    category_applied_input_types: dict[str, list[str]]
    stages: list[str]


def result(verdict: Verdict, text: int, unevaluated: Sequence[str] = ()) -> ModerationResult:
    score, threshold = verdict.scores[text], verdict.policy.threshold
    return {
        "flagged": score >= threshold,
        "categories": {"ad": score >= threshold, **dict.fromkeys(unevaluated, False)},
        "category_scores": {"ad": score, **dict.fromkeys(unevaluated, 0.0)},
        "category_applied_input_types": {"ad": ["text"], **{name: [] for name in unevaluated}},
        "stages": verdict.stages(text),
    }


def moderation_field(outcome: Verdict | Unscored | None) -> dict[str, Any]:
    """Return an answer's `moderation` field, if any, with one result for each text read."""
    return {"moderation": _moderation(outcome)} if outcome else {}


def response_moderation(outcome: Verdict | Unscored) -> dict[str, Any]:
    """Report only the highest-scoring text, since the Responses API has room for one result."""
    if isinstance(outcome, Unscored):
        return _moderation(outcome)
    highest = outcome.scores.index(max(outcome.scores))
    return {"input": _result_body(outcome, highest), "output": _error(OUTPUT)}


def _moderation(outcome: Verdict | Unscored) -> dict[str, Any]:
    if isinstance(outcome, Unscored):
        return {"input": _error(outcome), "output": _error(OUTPUT)}
    results = [_result_body(outcome, text) for text in range(len(outcome.scores))]
    scored = {"type": "moderation_results", "model": outcome.policy.model, "results": results}
    return {"input": scored, "output": _error(OUTPUT)}


def _result_body(verdict: Verdict, text: int) -> dict[str, Any]:
    return {"type": "moderation_result", "model": verdict.policy.model, **result(verdict, text)}


def _error(unscored: Unscored) -> dict[str, Any]:
    return {"type": "error", "code": unscored.code, "message": unscored.message}
