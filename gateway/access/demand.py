"""The most tokens that a request can use, which is what it reserves of a quota."""

from dataclasses import dataclass

from gateway.neutral.requests import ChatRequest, EmbedRequest, Request, RerankRequest, TextRequest

MOST_TOKENS_A_CHARACTER, MOST_FRAME_TOKENS = 4, 128


@dataclass(frozen=True)
class Demand:
    prompts: int = 0
    answers: int = 0
    each_answer: int = 0

    @classmethod
    def of(cls, request: Request, context: int) -> "Demand":
        """Before its prompts are tokenized."""

        def most(characters: int) -> int:
            return min(context, MOST_FRAME_TOKENS + MOST_TOKENS_A_CHARACTER * characters)

        match request:
            case ChatRequest() | TextRequest():
                prompts = len(request.prompts) if isinstance(request, TextRequest) else 1
                longest = context if request.max_tokens is None else request.max_tokens
                return cls(prompts * context, prompts * request.choices, min(longest, context))
            case EmbedRequest():
                return cls(sum(most(len(text)) for text in request.inputs))
            case RerankRequest():
                shared = len(request.query) + len(request.instruction or "")
                return cls(sum(most(shared + len(text)) for text in request.documents))
        return cls()

    @property
    def tokens(self) -> int:
        return self.prompts + self.answers * self.each_answer

    @property
    def before_last_answer(self) -> int:
        return max(self.answers - 1, 0) * self.each_answer
