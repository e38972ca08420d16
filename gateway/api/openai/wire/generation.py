"""The fields of each of OpenAI's routes that generate."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from gateway.api.core import other_servers
from gateway.api.core.bodies import WireModel, as_list
from gateway.api.core.generation import SamplingBody, StopStrings, effort_of
from gateway.api.core.options import Options
from gateway.api.core.texts import TokenId
from gateway.api.core.tools import JsonObject
from gateway.api.openai.wire.formats import FormatFields
from gateway.config.entry import Effort

MAX_STOP_TOKENS = 256
MAX_METADATA_PAIRS = 16


def _stop_strings(value: Any) -> Any:
    """Drop empty stop strings, which a form sends for a field that was left blank."""
    listed = as_list(value)
    return [each for each in listed if each != ""] if isinstance(listed, list) else listed


Stop = Annotated[
    StopStrings, BeforeValidator(_stop_strings, json_schema_input_type=str | list[str])
]
Choices = Annotated[int, Field(ge=1, le=128)]
MaxTokens = Annotated[
    Annotated[int, Field(ge=1, lt=2**63)] | None,
    BeforeValidator(lambda value: None if value == -1 else value),
    Field(description="-1 is as if it were left out."),
]
ThinkingBudget = Annotated[int, Field(ge=-1, lt=2**63, description="-1 is no limit.")]
Verbosity = Literal["low", "medium", "high"]
TopLogprobs = Annotated[int, Field(ge=0, le=20)]


def _few_pairs(value: Any) -> Any:
    """Refuse too many pairs early, before pydantic lists a mistake for each of them."""
    if isinstance(value, dict) and len(value) > MAX_METADATA_PAIRS:
        raise ValueError(f"Input should have at most {MAX_METADATA_PAIRS} keys")
    return value


Metadata = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]],
    Field(max_length=MAX_METADATA_PAIRS),
    BeforeValidator(_few_pairs),
]


class StreamOptions(WireModel):
    include_usage: bool = False


class Reasoning(WireModel):
    effort: Effort | None = None


class GenerationBody(SamplingBody, FormatFields):
    UNSUPPORTED = other_servers.UNSUPPORTED
    OTHER_NAMES = other_servers.OTHER_NAMES

    stop: Stop = []
    stop_token_ids: list[TokenId] = Field([], max_length=MAX_STOP_TOKENS, fail_fast=True)
    repeat_last_n: int = Field(-1, ge=-1, lt=2**31, description="What penalties see. -1 is all.")

    @property
    def ignored(self) -> list[str]:
        """The hints that no model here can follow."""
        return []

    def options(self, **field_names: str) -> Options:
        return replace(super().options(**field_names), ignored=tuple(self.ignored))

    def generation_fields(self) -> dict[str, Any]:
        """Return this body's fields as arguments for a GenerationRequest."""
        return self.sampling_fields() | {
            "stop": self.stop,
            "stop_tokens": frozenset(self.stop_token_ids),
            "penalty_window": None if self.repeat_last_n == -1 else self.repeat_last_n,
        }


class ConversationBody(GenerationBody):
    """What chat and Responses have in common."""

    OTHER_NAMES = GenerationBody.OTHER_NAMES | other_servers.THINKING_BUDGET_NAMES

    thinking_budget: ThinkingBudget | None = None
    enable_thinking: bool | None = None
    think: bool | Effort | None = Field(None, description="Ollama's name for reasoning_effort.")
    preserve_thinking: bool | None = None
    chat_template_kwargs: JsonObject = {}
    continue_final_message: bool = False
    truncation: Literal["auto", "disabled"] | None = None

    def options(self, **field_names: str) -> Options:
        moved = {f"chat_template_kwargs.{name}": name for name in self._switches}
        if self.think is not None:
            field_names["reasoning_effort"] = "think"
        return super().options(**moved, **field_names)

    @property
    def think_effort(self) -> Effort | None:
        return effort_of(self.think)

    def generation_fields(self) -> dict[str, Any]:
        """Return this body's fields as arguments for a ChatRequest."""
        return super().generation_fields() | {
            "thinking_budget": self.thinking_budget,
            "template_arguments": self._switches | self.chat_template_kwargs,
            "continue_final_message": self.continues,
            "truncation": self.truncation,
        }

    @property
    def continues(self) -> bool:
        return self.continue_final_message

    @property
    def _switches(self) -> dict[str, Any]:
        """The template arguments that were sent at the top level, as Alibaba's API takes them."""
        names = {"enable_thinking", "preserve_thinking"} - self.chat_template_kwargs.keys()
        return self.model_dump(include=names, exclude_none=True)
