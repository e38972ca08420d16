"""The requests that routes become."""

import time
from typing import Any, ClassVar, Literal

from msgspec import Struct, field

from gateway.errors import GatewayError
from gateway.fairness.shares import Owner
from gateway.sampling.settings import Sampling

Schema = dict[str, Any]
Text = str | list[int]  # or its tokens

IMAGE_QUEUE_COST = 16  # a request's images wait in the queue as embeddings, which are large
INPUTS_PER_QUEUE_COST = 64
CHARACTERS_PER_QUEUE_COST = 20_000


class Image(Struct, frozen=True):
    offset: int
    """The image's position in the message's text."""
    data: bytes = b""
    url: str = ""
    """Where the data is still to be read from. An engine gets only the data.

    An image with neither is past a request's limits, and truncation has to drop its turn.
    """
    low_detail: bool = False
    param: str = "messages"
    """The request field that an error should name, as is every `param` in this module."""
    error: GatewayError | None = None
    """Set on an attachment that no model here reads, such as a PDF. No engine gets one."""


class TextPart(Struct, frozen=True, array_like=True):
    index: int
    """Among all of the message's parts, with its images."""
    start: int
    end: int


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: dict[str, Any]


class Message(Struct, frozen=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    name: str | None = None
    reasoning: str | None = None
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None
    images: list[Image] = []
    param: str = "messages"
    index: int | None = None
    """The message's index in the list that the client sent, if it came from there."""
    reasoning_param: str = ""
    """The field path of the reasoning, if the client sent any."""
    parts: list[TextPart] = []
    """Where its content was joined, if it came as more than one text."""

    @property
    def characters(self) -> int:
        calls = sum(len(str(call.arguments)) for call in self.tool_calls)
        return len(self.content) + len(self.name or "") + len(self.reasoning or "") + calls


class Tool(Struct, frozen=True):
    name: str
    description: str | None = None
    parameters: Schema | None = None
    strict: bool = False
    param: str = "tools"
    is_custom: bool = False
    """Whether it takes free text, which the model writes as its one argument, `input`."""
    grammar: tuple[Literal["lark", "regex"], str] | None = None
    """The syntax and the definition that a custom tool's input must follow."""
    is_deferred: bool = False
    """Whether the conversation describes it, and the top of the prompt does not."""


class AnswerFormat(Struct, frozen=True):
    """The required form of an answer: a JSON schema, or one of `regex`, `choices` and `gbnf`."""

    schema: Schema = {}
    param: str = "response_format"
    strict: bool = True
    """If false, keywords that cannot be enforced are ignored, and reported under `schema_path`."""
    schema_path: str = ""
    regex: str | None = None
    choices: list[str] | None = None
    gbnf: str | None = None

    @property
    def is_schema(self) -> bool:
        return self.regex is None and self.choices is None and self.gbnf is None

    @property
    def needs(self) -> dict[str, str]:
        return {"schemas" if self.is_schema else "grammars": self.param}


class BaseRequest(Struct, frozen=True, kw_only=True, tag=True):
    CAPABILITY: ClassVar[str]

    id: str
    caller: str = ""
    """The API key's hash. Callers share the queue fairly, and share no cached prefix."""
    end_user: str = ""
    """The end user on whose behalf the caller asks."""
    queue_seconds: float | None = None
    """How long the request may wait before its work begins."""
    dry_run: bool = False
    """Whether to only prepare the request, raising any refusal, and not run it."""

    @property
    def owner(self) -> Owner:
        return self.caller, self.end_user, self.id

    @property
    def needs(self) -> dict[str, str]:
        """The capabilities that the model must have, each with the field that asks for it."""
        return {self.CAPABILITY: "model"}

    @property
    def queue_cost(self) -> int:
        """How many places the request takes towards `max_queue`."""
        return 1


class GenerationRequest(BaseRequest, frozen=True, kw_only=True):
    sampling: Sampling = field(default_factory=Sampling)
    seed: int | None = None
    logit_bias: dict[int, float] = {}
    choices: int = 1
    max_tokens: int | None = None
    stop: list[str] = []
    stop_tokens: frozenset[int] = frozenset()
    """Tokens that end an answer, as the model's own end tokens do."""
    ignore_eos: bool = False
    penalty_window: int | None = None
    """How many of the latest tokens the penalties see. None is all."""
    top_logprobs: int | None = None
    """How many alternatives to report for each token. None asks for no logprobs at all."""
    top_candidates: int = 0
    """With logprobs: how many of the sampler's best to report. 0 asks for no report."""
    answer_format: AnswerFormat | None = None
    prediction: str = ""
    cache_salt: str = ""
    conversation: str = ""
    """A stored request's id, or its chain's first response's. Deletion erases the cache by it."""
    received: float = field(default_factory=time.time)

    @property
    def namespace(self) -> str:
        """Requests share cached prefixes only within a namespace, so timing leaks no secrets."""
        return repr((self.caller, self.cache_salt))

    @property
    def queue_cost(self) -> int:
        return self.choices


class ChatRequest(GenerationRequest, frozen=True, kw_only=True):
    messages: list[Message]
    template_arguments: dict[str, Any] = {}
    reasoning_effort: str | None = None
    thinking_budget: int | None = None
    """The most reasoning tokens. None and -1 set no limit."""
    tools: list[Tool] = []
    tool_choice: Literal["none", "auto", "required"] = "auto"
    allowed_tools: list[str] | None = None
    """The only tools that may be called. The prompt still shows all of them."""
    parallel_tool_calls: bool = True
    truncation: Literal["auto", "disabled"] | None = None
    """Whether the oldest turns may be dropped. None leaves it to the entry."""
    truncated_messages: int = 0
    """How many messages have been dropped so far."""
    continue_final_message: bool = False
    """Whether the answer continues the last message, which is the assistant's."""
    ignored: list[str] = []
    """The field paths of what has been left out of the messages so far."""

    @property
    def images(self) -> list[Image]:
        return [image for message in self.messages for image in message.images]

    @property
    def characters(self) -> int:
        described = sum(len(tool.description or "") for tool in self.tools)
        return described + sum(message.characters for message in self.messages)

    @property
    def queue_cost(self) -> int:
        return max(
            self.choices,
            IMAGE_QUEUE_COST if self.images else 1,
            self.characters // CHARACTERS_PER_QUEUE_COST,
        )

    @property
    def needs(self) -> dict[str, str]:
        needs = {"chat": "model"}
        needs |= {"vision": self.images[0].param} if self.images else {}
        needs |= {"continuation": "continue_final_message"} if self.continue_final_message else {}
        needs |= {"tools": "tools"} if self.tools else {}
        return needs | (self.answer_format.needs if self.answer_format else {})


class TextRequest(GenerationRequest, frozen=True, kw_only=True):
    """Each prompt gets `choices` answers, numbered on from those of the prompt before it."""

    prompts: list[Text]
    echo: bool = False
    suffix: str = ""
    """The text after the answer. With a suffix, the model fills in the middle."""

    @property
    def needs(self) -> dict[str, str]:
        needs = {"completion": "model"} | ({"infill": "suffix"} if self.suffix else {})
        return needs | (self.answer_format.needs if self.answer_format else {})

    @property
    def queue_cost(self) -> int:
        size = sum(len(each) + len(self.suffix) for each in self.prompts)
        return max(len(self.prompts) * self.choices, size // CHARACTERS_PER_QUEUE_COST)


class RetrievalRequest(BaseRequest, frozen=True, kw_only=True):
    truncates: bool = False
    """Whether an input that is too long is cut. If not, it is refused."""
    max_input_tokens: int | None = None
    """A limit on each input's tokens, below the model's own."""


class EmbedRequest(RetrievalRequest, frozen=True, kw_only=True):
    inputs: list[Text]
    dimensions: int | None = None
    normalize: bool = True
    """Whether vectors are scaled to length 1."""

    CAPABILITY = "embedding"

    @property
    def queue_cost(self) -> int:
        return _inputs_cost(len(self.inputs), sum(map(len, self.inputs)))


class RerankRequest(RetrievalRequest, frozen=True, kw_only=True):
    query: str
    documents: list[str]
    instruction: str | None = None
    """What counts as relevant, for a reranker that can be told."""
    max_document_tokens: int | None = None
    """Each document is cut to this many tokens, whatever `truncates` says."""

    CAPABILITY = "rerank"

    @property
    def queue_cost(self) -> int:
        pairs, repeated = len(self.documents), len(self.query) + len(self.instruction or "")
        return _inputs_cost(pairs, pairs * repeated + sum(map(len, self.documents)))


def _inputs_cost(inputs: int, characters: int) -> int:
    return 1 + max(inputs // INPUTS_PER_QUEUE_COST, characters // CHARACTERS_PER_QUEUE_COST)


class TokenizeRequest(BaseRequest, frozen=True, kw_only=True):
    source: str | ChatRequest
    framed: bool = True
    """Whether a text gets the tokens that the model expects around one, such as BOS."""

    @property
    def needs(self) -> dict[str, str]:
        return {"tokenize": "model"} | ({} if isinstance(self.source, str) else self.source.needs)

    @property
    def queue_cost(self) -> int:
        return IMAGE_QUEUE_COST if not isinstance(self.source, str) and self.source.images else 1


class DetokenizeRequest(BaseRequest, frozen=True, kw_only=True):
    token_lists: list[list[int]]
    param: str = "tokens"

    CAPABILITY = "tokenize"


class ClassifyRequest(BaseRequest, frozen=True, kw_only=True):
    texts: list[str]

    CAPABILITY = "moderation"

    @property
    def queue_cost(self) -> int:
        return 1 + sum(map(len, self.texts)) // CHARACTERS_PER_QUEUE_COST


class Label(Struct, frozen=True):
    """The operator's verdict on whether a text is an ad."""

    id: str
    text: str
    is_ad: bool


class TeachRequest(BaseRequest, frozen=True, kw_only=True):
    """Brings a classifier up to date with the operator's labels and lists."""

    added: list[Label]
    removed: list[str]
    allow: list[str]
    deny: list[str]

    CAPABILITY = "learning"


Request = (
    ChatRequest
    | TextRequest
    | EmbedRequest
    | RerankRequest
    | TokenizeRequest
    | DetokenizeRequest
    | ClassifyRequest
    | TeachRequest
)
