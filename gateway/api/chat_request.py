"""OpenAI's chat completion request, and its translation to the neutral one."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator

from gateway.api.screening import ModerationField
from gateway.api.wire import RequestBody, WireModel, as_list
from gateway.config import BackendName
from gateway.errors import GatewayError
from gateway.generation import ChatRequest, Message
from gateway.sampling.settings import Sampling

MAX_BIASED_TOKENS = 8192

# Known fields that cannot be honoured, each with the values that ask for nothing.
UNSUPPORTED: dict[str, list[Any]] = {
    "tools": [[]],
    "tool_choice": ["none", "auto"],
    "functions": [[]],
    "function_call": ["none", "auto"],
    "response_format": [{"type": "text"}],
    "reasoning_effort": [],
    "modalities": [["text"], []],
    "audio": [],
    "verbosity": ["medium"],
    "web_search_options": [],
    "store": [False],
}


class ContentPart(WireModel):
    type: str
    text: str | None = None
    refusal: str | None = None


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


Content = Annotated[
    list[ContentPart],
    Field(max_length=1024, fail_fast=True),
    BeforeValidator(_as_parts, json_schema_input_type=str | list[ContentPart]),
]
Stop = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=256)]],
    Field(max_length=32),
    BeforeValidator(as_list, json_schema_input_type=str | list[str]),
]


class WireMessage(WireModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Content | None = None
    name: str | None = Field(None, max_length=256)
    refusal: str | None = None
    tool_calls: Any = None
    function_call: Any = None
    audio: Any = None

    def to_message(self, param: str) -> Message:
        if self.role in ("tool", "function"):
            raise _unsupported(f"{param}.role", f"The role {self.role!r}")
        for field in ("tool_calls", "function_call", "audio"):
            if getattr(self, field):
                raise _unsupported(f"{param}.{field}", "This field")
        if self.content is None and self.role != "assistant":
            raise _missing(f"{param}.content")
        texts = [
            _text_of(part, f"{param}.content[{index}]")
            for index, part in enumerate(self.content or [])
        ]
        role = "system" if self.role == "developer" else self.role
        return Message(role, "\n".join(texts) or self.refusal or "", self.name)


class StreamOptions(WireModel):
    include_usage: bool = False


class ChatCompletionRequest(RequestBody, Sampling):
    model_config = ConfigDict(extra="ignore")

    messages: list[WireMessage] = Field(min_length=1, max_length=8192, fail_fast=True)
    model: str | None = Field(None, max_length=256)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    n: int = Field(1, ge=1, le=128)
    max_tokens: int | None = Field(None, ge=1, lt=2**63)
    max_completion_tokens: int | None = Field(None, ge=1, lt=2**63)
    stop: Stop = []
    seed: int | None = Field(None, ge=-(2**63), lt=2**64)
    logit_bias: dict[int, float] = {}
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)
    preferred_backend: BackendName | None = None
    moderation: ModerationField | None = None
    ignore_eos: bool = False
    chat_template_kwargs: dict[str, Any] = {}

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

    @field_validator("top_logprobs")
    @classmethod
    def _needs_logprobs(cls, count: int, info: ValidationInfo) -> int:
        if count and not info.data.get("logprobs"):
            raise ValueError("logprobs must be true when this is set")
        return count

    @classmethod
    def _present_fields(cls, body: dict[str, Any]) -> dict[str, Any]:
        fields = super()._present_fields(body)
        for name, harmless in UNSUPPORTED.items():
            if name in fields and fields[name] not in harmless:
                raise _unsupported(name, "This value" if harmless else "This field")
        return fields

    def to_request(self, request_id: str, defaults: Sampling) -> ChatRequest:
        overrides = self.model_fields_set & Sampling.model_fields.keys()
        return ChatRequest(
            id=request_id,
            messages=[
                message.to_message(f"messages[{index}]")
                for index, message in enumerate(self.messages)
            ],
            sampling=defaults.model_copy(update={name: getattr(self, name) for name in overrides}),
            seed=self.seed,
            logit_bias=self.logit_bias,
            choices=self.n,
            max_tokens=self.max_completion_tokens or self.max_tokens,
            stop=self.stop,
            ignore_eos=self.ignore_eos,
            top_logprobs=self.top_logprobs if self.logprobs else None,
            template_arguments=self.chat_template_kwargs,
        )


def _text_of(part: ContentPart, param: str) -> str:
    if part.type not in ("text", "refusal"):
        raise _unsupported(param, f"Content of type {part.type[:64]!r}")
    text = part.text if part.type == "text" else part.refusal
    if text is None:
        raise _missing(f"{param}.{part.type}")
    return text


def _unsupported(param: str, what: str) -> GatewayError:
    message = f"{param}: {what} is not supported by this server."
    return GatewayError(message, param=param, code="unsupported_parameter")


def _missing(param: str) -> GatewayError:
    return GatewayError(f"{param}: Field required.", param=param, code="missing_required_parameter")
