"""The fields of every route that generates."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, field_validator

from gateway.api.core.bodies import Name, RequestBody, WireModel, as_list
from gateway.api.core.pipeline import Options
from gateway.api.openai.wire.moderation import ModerationField
from gateway.sampling.settings import Sampling

MAX_BIASED_TOKENS = 8192
MAX_METADATA_PAIRS = 16

Stop = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=256)]],
    Field(max_length=32, fail_fast=True),
    BeforeValidator(as_list, json_schema_input_type=str | list[str]),
]
Choices = Annotated[int, Field(ge=1, le=128)]
MaxTokens = Annotated[int, Field(ge=1, lt=2**63)]
ThinkingBudget = Annotated[int, Field(ge=-1, lt=2**63, description="-1 is no limit.")]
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


class StreamOptions(WireModel):
    include_usage: bool = False


class ModeratedBody(RequestBody):
    """It may tighten the pre-filter's policy. Any other body gets the operator's."""

    moderation: ModerationField | None = None

    def options(self, **field_names: str) -> Options:
        asked = self.moderation.to_policy() if self.moderation else None
        return replace(super().options(**field_names), moderation=asked)


class GenerationBody(ModeratedBody, Sampling):
    model_config = ConfigDict(extra="ignore")

    stream: bool = False
    stop: Stop = []
    seed: int | None = Field(None, ge=-(2**63), lt=2**64)
    logit_bias: dict[int, float] = {}
    ignore_eos: bool = False
    cache_salt: Name = Field("", description="Only requests with the same salt share a cache.")

    @field_validator("logit_bias", mode="plain", json_schema_input_type=dict[str, float])
    @classmethod
    def _read_bias(cls, bias: Any) -> dict[int, float]:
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

    def options(self, **field_names: str) -> Options:
        return replace(super().options(**field_names), holds_answer=self.holds_answer)

    def generation_fields(self) -> dict[str, Any]:
        """These fields, as a GenerationRequest's."""
        overrides = self.model_fields_set & Sampling.model_fields.keys()
        return {
            "sampling": Sampling(**{key: getattr(self, key) for key in overrides}),
            "seed": self.seed,
            "logit_bias": self.logit_bias,
            "stop": self.stop,
            "ignore_eos": self.ignore_eos,
            "cache_salt": self.cache_salt,
        }
