"""What prompts and answers need from a model's tokenizer."""

from typing import Protocol


class Vocabulary(Protocol):
    size: int
    end_tokens: frozenset[int]
    control_tokens: frozenset[int]
    control_markers: list[str]
    """Tokens that frame a conversation and have no text, such as `<|im_end|>`."""
    text_markers: list[str]
    """Added tokens that a model writes into its answers, such as `<think>`."""

    def normalise(self, text: str) -> str:
        """Text in the Unicode form that the model was trained on."""

    def encode(self, text: str, *, continuing: bool = False) -> list[int]:
        """Tokenize, reading markers as tokens. `continuing` text follows other text directly."""

    def piece(self, token: int) -> bytes:
        """The bytes that a token adds to an answer: none for a control token."""

    def spelling(self, token: int) -> bytes:
        """As `piece`, but a control token is spelled out."""
