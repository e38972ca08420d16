"""The fields of every route that generates."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, field_validator

from gateway.api.core.bodies import Name, RequestBody, WireModel, as_list
from gateway.api.core.pipeline import Options
from gateway.api.core.tools import JsonObject
from gateway.api.openai.wire import other_servers
from gateway.api.openai.wire.formats import FormatFields
from gateway.api.openai.wire.moderation import ModerationField
from gateway.api.openai.wire.texts import TokenId
from gateway.config.entry import Effort
from gateway.sampling.settings import Sampling

MAX_BIASED_TOKENS = 8192
MAX_STOP_TOKENS = 256
MAX_METADATA_PAIRS = 16


def _stop_strings(value: Any) -> Any:
    """A form whose field was left empty sends an empty string."""
    listed = as_list(value)
    return [each for each in listed if each != ""] if isinstance(listed, list) else listed


Stop = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=256)]],
    Field(max_length=32, fail_fast=True),
    BeforeValidator(_stop_strings, json_schema_input_type=str | list[str]),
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
    """Left alone, pydantic would first list a mistake for each of any number of pairs."""
    if isinstance(value, dict) and len(value) > MAX_METADATA_PAIRS:
        raise ValueError(f"Input should have at most {MAX_METADATA_PAIRS} keys")
    return value


Metadata = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]],
    Field(max_length=MAX_METADATA_PAIRS),
    BeforeValidator(_few_pairs),
]


def _is_pair(value: Any) -> bool:
    """llama-server takes `logit_bias` as a list of these."""
    return isinstance(value, list) and len(value) == 2 and type(value[0]) is int


class StreamOptions(WireModel):
    include_usage: bool = False


class Reasoning(WireModel):
    effort: Effort | None = None


class ModeratedBody(RequestBody):
    """It may tighten the pre-filter's policy. Any other body gets the operator's."""

    moderation: ModerationField | None = None

    def options(self, **field_names: str) -> Options:
        asked = self.moderation.to_policy() if self.moderation else None
        return replace(super().options(**field_names), moderation=asked)


class GenerationBody(ModeratedBody, FormatFields, Sampling):
    model_config = ConfigDict(extra="ignore")
    UNSUPPORTED = other_servers.UNSUPPORTED
    OTHER_NAMES = other_servers.OTHER_NAMES

    stream: bool = False
    stop: Stop = []
    stop_token_ids: list[TokenId] = Field([], max_length=MAX_STOP_TOKENS, fail_fast=True)
    seed: int | None = Field(None, ge=-(2**63), lt=2**64, description="-1 is a random one.")
    repeat_last_n: int = Field(-1, ge=-1, lt=2**31, description="What penalties see. -1 is all.")
    logit_bias: dict[int, float] = {}
    ignore_eos: bool = False
    cache_salt: Name = Field("", description="Only requests with the same salt share a cache.")

    @field_validator("logit_bias", mode="plain", json_schema_input_type=dict[str, float])
    @classmethod
    def _read_bias(cls, bias: Any) -> dict[int, float]:
        if isinstance(bias, list) and len(bias) <= MAX_BIASED_TOKENS and all(map(_is_pair, bias)):
            bias = {str(token): -100 if value is False else value for token, value in bias}
        if not isinstance(bias, dict) or len(bias) > MAX_BIASED_TOKENS:
            raise ValueError(f"Input should be an object of at most {MAX_BIASED_TOKENS} token ids")
        for token, value in bias.items():
            if not (token.isdecimal() and len(token) < 10):
                raise ValueError("Each key should be a token id")
            if type(value) not in (int, float) or not -100 <= value <= 100:
                raise ValueError(f"The bias of token {token} should be a number from -100 to 100")
        return {int(token): float(value) for token, value in bias.items()}

    @property
    def holds_answer(self) -> bool:
        return not self.stream

    @property
    def ignored(self) -> list[str]:
        """The hints that no model here can follow."""
        return []

    def options(self, **field_names: str) -> Options:
        options = super().options(**field_names)
        return replace(options, holds_answer=self.holds_answer, ignored=tuple(self.ignored))

    def generation_fields(self) -> dict[str, Any]:
        """These fields, as a GenerationRequest's."""
        overrides = self.model_fields_set & Sampling.model_fields.keys()
        return {
            "sampling": Sampling(**{key: getattr(self, key) for key in overrides}),
            "seed": None if self.seed == -1 else self.seed,
            "penalty_window": None if self.repeat_last_n == -1 else self.repeat_last_n,
            "stop_tokens": frozenset(self.stop_token_ids),
            "logit_bias": self.logit_bias,
            "stop": self.stop,
            "ignore_eos": self.ignore_eos,
            "cache_salt": self.cache_salt,
        }


class ConversationBody(GenerationBody):
    """What chat and Responses have in common."""

    OTHER_NAMES = GenerationBody.OTHER_NAMES | other_servers.THINKING_BUDGET_NAMES

    thinking_budget: ThinkingBudget | None = None
    enable_thinking: bool | None = None
    preserve_thinking: bool | None = None
    chat_template_kwargs: JsonObject = {}
    continue_final_message: bool = False
    truncation: Literal["auto", "disabled"] | None = None

    def options(self, **field_names: str) -> Options:
        moved = {f"chat_template_kwargs.{name}": name for name in self._switches}
        return super().options(**moved, **field_names)

    def generation_fields(self) -> dict[str, Any]:
        """These fields, as a ChatRequest's."""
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
        """Alibaba has these of a template's arguments at the top level."""
        names = {"enable_thinking", "preserve_thinking"} - self.chat_template_kwargs.keys()
        return self.model_dump(include=names, exclude_none=True)
