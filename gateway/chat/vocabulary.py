"""What prompts and answers need from a model's tokenizer."""

import sys
from typing import Protocol


class Vocabulary(Protocol):
    size: int
    end_tokens: frozenset[int]
    control_tokens: frozenset[int]
    control_markers: list[str]
    """Tokens that frame a conversation and have no text, such as `<|im_end|>`."""
    text_markers: list[str]
    """Added tokens that a model writes into its answers, such as `<think>`."""
    opening: list[int]
    closing: list[int]
    """What the model expects before and after a text that no template has framed."""

    def normalise(self, text: str) -> str:
        """Text in the Unicode form that the model was trained on."""

    def encode(
        self, text: str, *, continuing: bool = False, markers: bool = True, limit: int = sys.maxsize
    ) -> list[int]:
        """`continuing` text follows other text directly. Control `markers` are read as tokens.

        It may leave out the rest of the text once it has more than `limit` tokens.
        """

    def piece(self, token: int) -> bytes:
        """The bytes that a token adds to an answer: none for a control token."""

    def spelling(self, token: int) -> bytes:
        """As `piece`, but a control token is spelled out."""
