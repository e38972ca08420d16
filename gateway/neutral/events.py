"""The events that answer a request."""

from typing import Literal

from msgspec import Struct

from gateway.errors import GatewayError

FinishReason = Literal["stop", "length", "tool_calls"]

MOST_IGNORED = 64  # paths in meta.ignored, which every chunk repeats


class Logprob(Struct, frozen=True):
    piece: bytes
    logprob: float | None
    """None only for the first token of an echoed prompt."""


class Candidate(Struct, frozen=True):
    piece: bytes
    rank: int
    """The token's rank in the whole vocabulary, starting at 1."""
    probability: float
    """After the grammar, bias, penalties and temperature, and before the filters."""
    kept: bool
    drawn: bool


class SamplingReport(Struct, frozen=True):
    """What a token was drawn from."""

    kept: int
    """How many tokens passed every filter."""
    kept_probability: float
    candidates: list[Candidate]


class TokenLogprobs(Struct, frozen=True):
    chosen: Logprob
    alternatives: list[Logprob]
    sampling: SamplingReport | None = None


class CallDelta(Struct, frozen=True):
    """More of a tool call's arguments. Its first delta has the id and the name."""

    index: int
    arguments: str
    id: str | None = None
    name: str | None = None
    is_custom: bool = False
    """Set by a route, once it has turned the arguments into a custom tool's plain input."""


class Delta(Struct, frozen=True, tag=True):
    """More of one choice's answer. Its last delta has a finish reason."""

    request_id: str
    choice: int
    text: str
    logprobs: list[TokenLogprobs] = []
    finish_reason: FinishReason | None = None
    reasoning: str = ""
    calls: list[CallDelta] = []
    tokens: int = 1
    """The tokens generated for this delta. Quotas count these if the client leaves early."""
    stop_string: str | None = None
    """In the last delta: the request's stop string that ended the answer, if one did."""


class Ending(Struct, frozen=True, tag=True):
    """A request's last event. Every request has exactly one."""

    request_id: str


class Finished(Ending, frozen=True):
    """All of a request's choices have ended."""

    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    accepted_draft_tokens: int = 0
    rejected_draft_tokens: int = 0


class Scored(Ending, frozen=True):
    scores: list[float]
    """For each text, the probability that it is an ad."""
    stages: list[list[str]] = []
    """For each text, the parts of the classifier that scored it. Empty if it does not say."""
    suspects: list[str] = []
    """For each text, the piece of it that gave the score. Empty if the classifier does not say."""


class Taught(Ending, frozen=True):
    """The labels and lists are in force."""


class Embedded(Ending, frozen=True):
    vectors: list[bytes]
    """Little-endian float32."""
    prompt_tokens: int
    truncated_inputs: int = 0


class Ranked(Ending, frozen=True):
    scores: list[float]
    """For each document, its relevance from 0 to 1."""
    prompt_tokens: int
    truncated_inputs: int = 0


class Tokenized(Ending, frozen=True):
    tokens: list[int]
    """An image's tokens are each -1."""
    spellings: list[str]


class Detokenized(Ending, frozen=True):
    texts: list[str]


class Failed(Ending, frozen=True):
    """The request was refused or could not be finished."""

    error: GatewayError


Event = Delta | Finished | Scored | Taught | Embedded | Ranked | Tokenized | Detokenized | Failed
