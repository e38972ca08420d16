"""The fields that every wire format has on a route that generates."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import ConfigDict, Field, field_validator

from gateway.api.core.bodies import Name, RequestBody
from gateway.api.core.moderation import ModerationField
from gateway.api.core.options import Options
from gateway.config.entry import Effort
from gateway.sampling.settings import Sampling

MAX_BIASED_TOKENS = 8192

StopStrings = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=256)]],
    Field(max_length=32, fail_fast=True),
]


def _is_pair(value: Any) -> bool:
    """Return whether this is a [token, bias] pair, as in llama-server's `logit_bias`."""
    return isinstance(value, list) and len(value) == 2 and type(value[0]) is int


def effort_of(think: bool | Effort | None) -> Effort | None:
    """Read Ollama's `think`."""
    if isinstance(think, bool):
        return "medium" if think else "none"
    return think


class ModeratedBody(RequestBody):
    """A body that may tighten the pre-filter's policy. Other bodies get the operator's."""

    moderation: ModerationField | None = None

    def options(self, **field_names: str) -> Options:
        asked = self.moderation.to_policy() if self.moderation else None
        return replace(super().options(**field_names), moderation=asked)


class SamplingBody(ModeratedBody, Sampling):
    model_config = ConfigDict(extra="ignore")

    stream: bool = False
    seed: int | None = Field(None, ge=-(2**63), lt=2**64, description="-1 is a random one.")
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

    def options(self, **field_names: str) -> Options:
        return replace(
            super().options(**field_names), streams=self.stream, holds_answer=self.holds_answer
        )

    def sampling_fields(self) -> dict[str, Any]:
        """Return the sampling fields as arguments for a GenerationRequest."""
        overrides = self.model_fields_set & Sampling.model_fields.keys()
        return {
            "sampling": Sampling(**{key: getattr(self, key) for key in overrides}),
            "seed": None if self.seed == -1 else self.seed,
            "logit_bias": self.logit_bias,
            "ignore_eos": self.ignore_eos,
            "cache_salt": self.cache_salt,
        }
