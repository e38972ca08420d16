"""The request that every chat route becomes, and the events that answer it."""

from typing import Any, Literal

from msgspec import Struct, field

from gateway.errors import GatewayError
from gateway.sampling.settings import Sampling

FinishReason = Literal["stop", "length"]


class Message(Struct, frozen=True):
    role: Literal["system", "user", "assistant"]
    content: str
    name: str | None = None


class ChatRequest(Struct, frozen=True, kw_only=True, tag=True):
    id: str
    messages: list[Message]
    sampling: Sampling = field(default_factory=Sampling)
    seed: int | None = None
    logit_bias: dict[int, float] = {}
    choices: int = 1
    max_tokens: int | None = None
    stop: list[str] = []
    ignore_eos: bool = False
    top_logprobs: int | None = None
    """How many alternatives to report for each token. None asks for no logprobs at all."""
    template_arguments: dict[str, Any] = {}


class Logprob(Struct, frozen=True):
    piece: bytes
    logprob: float


class TokenLogprobs(Struct, frozen=True):
    chosen: Logprob
    alternatives: list[Logprob]


class Delta(Struct, frozen=True, tag=True):
    """More of one choice's answer. Its last delta has a finish reason."""

    request_id: str
    choice: int
    text: str
    logprobs: list[TokenLogprobs] = []
    finish_reason: FinishReason | None = None


class Finished(Struct, frozen=True, tag=True):
    """The last event of a request whose choices have all ended."""

    request_id: str
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int = 0


class Failed(Struct, frozen=True, tag=True):
    """The last event of a request that was refused or could not be finished."""

    request_id: str
    error: GatewayError


Event = Delta | Finished | Failed
