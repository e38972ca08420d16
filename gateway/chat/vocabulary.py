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
        """Return the text in the Unicode form that the model was trained on."""

    def encode(
        self, text: str, *, continuing: bool = False, markers: bool = True, limit: int = sys.maxsize
    ) -> list[int]:
        """Tokenize text. `continuing` text directly follows other text.

        With `markers`, control markers become tokens. The rest of the text may be left out once
        there are more than `limit` tokens.
        """

    def piece(self, token: int) -> bytes:
        """Return the bytes that a token adds to an answer: none for a control token."""

    def spelling(self, token: int) -> bytes:
        """Return the token's bytes as `piece` does, but spell out a control token."""
