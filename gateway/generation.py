"""The requests that routes become, and the events that answer them."""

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


class ClassifyRequest(Struct, frozen=True, tag=True):
    id: str
    texts: list[str]


Request = ChatRequest | ClassifyRequest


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


class Ending(Struct, frozen=True, tag=True):
    """A request's last event. It has exactly one."""

    request_id: str


class Finished(Ending, frozen=True):
    """All of a request's choices have ended."""

    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int = 0


class Scored(Ending, frozen=True):
    scores: list[float]
    """For each text, the probability that it is an ad."""


class Failed(Ending, frozen=True):
    """The request was refused or could not be finished."""

    error: GatewayError


Event = Delta | Finished | Scored | Failed
