"""What /v1/embeddings and /v1/rerank share: the ways to ask for truncation, and their answers."""

from typing import Any, Literal

from pydantic import Field, field_validator
from typing_extensions import TypedDict

from gateway.api.core.answers import Answered, Timings
from gateway.api.core.generation import ModeratedBody
from gateway.api.core.provenance import Provenance
from gateway.config.entry import ModelEntry
from gateway.neutral.events import Embedded, Ranked

LEAST_TOKENS = 3  # one of the text, and one at each end


class RetrievalBody(ModeratedBody):
    UNSUPPORTED = {"truncation_side": ["right"], "truncation_direction": ["right", "Right"]}
    OTHER_NAMES = {"truncate": "truncation"}

    truncation: Literal["auto", "disabled"] | bool | None = None
    truncate_prompt_tokens: int | None = Field(
        None, lt=2**31, description="Cuts each input to so many tokens. -1 is the model's length."
    )

    @field_validator("truncate_prompt_tokens")
    @classmethod
    def _check_tokens(cls, tokens: int) -> int:
        if tokens != -1 and tokens < LEAST_TOKENS:
            raise ValueError(f"Input should be -1, or at least {LEAST_TOKENS}")
        return tokens

    def truncates(self, entry: ModelEntry) -> bool:
        if self.truncate_prompt_tokens:
            return True
        asked = entry.defaults.truncation if self.truncation is None else self.truncation
        return asked in ("auto", True)

    @property
    def max_input_tokens(self) -> int | None:
        return None if self.truncate_prompt_tokens == -1 else self.truncate_prompt_tokens


class RetrievalUsage(TypedDict):
    prompt_tokens: int
    total_tokens: int


class RetrievalAnswer(Provenance):
    model: str
    usage: RetrievalUsage
    timings: Timings


def retrieval_answer(entry: ModelEntry, answer: Answered[Any], *, may_cut: bool) -> RetrievalAnswer:
    result: Embedded | Ranked = answer.result
    meta = answer.origin["meta"].copy()
    if may_cut:
        meta["truncated_inputs"] = result.truncated_inputs
    return {
        "model": entry.id,
        "usage": {"prompt_tokens": result.prompt_tokens, "total_tokens": result.prompt_tokens},
        "timings": answer.stopwatch.timings(),
        **answer.origin,
        "meta": meta,
    }
