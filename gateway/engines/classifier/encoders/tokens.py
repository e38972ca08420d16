"""From text to an encoder's tokens, framed by its special tokens and within its positions."""

from pathlib import Path

from tokenizers import Tokenizer

from gateway.engines.classifier.text import window_starts
from gateway.errors import GatewayError

WINDOW_TOKENS = 128  # with the frame. It is the most that laya-ad's mmBERT was trained on
OVERLAP_SHARE = 0.25


class EncoderTokenizer:
    def __init__(self, folder: Path, max_tokens: int) -> None:
        path = folder / "tokenizer.json"
        try:
            self._tokenizer = tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises nothing narrower
            raise GatewayError(f"cannot read {path}: {error}") from error
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # a typed [SEP] is text
        self._max_tokens = max_tokens
        # That is not enough for XLM-R, whose vocabulary also has "</s>" as an ordinary piece.
        self._spellings = {
            token: [each for each in map(tokenizer.token_to_id, added.content) if each is not None]
            for token, added in tokenizer.get_added_tokens_decoder().items()
            if added.special and added.content.lower() not in ("<unk>", "[unk]")
        }

    def encode(self, text: str) -> list[int]:
        """Tokenize the text, leaving out whatever lies beyond the model's positions."""
        opening, body, closing = self._split(text)
        return opening + body[: self._max_tokens - len(opening) - len(closing)] + closing

    def decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens))

    def windows(self, text: str) -> list[list[int]]:
        """Split the text into evenly spaced, overlapping windows that cover all of it."""
        opening, body, closing = self._split(text)
        size = min(WINDOW_TOKENS, self._max_tokens) - len(opening) - len(closing)
        starts = window_starts(len(body), size, int(size * OVERLAP_SHARE))
        return [opening + body[start : start + size] + closing for start in starts]

    def _split(self, text: str) -> tuple[list[int], list[int], list[int]]:
        """Return the opening special tokens, the text's tokens, and the closing special tokens."""
        whole = text.encode(errors="ignore").decode()  # the library refuses a lone surrogate
        encoding = self._tokenizer.encode(whole)
        tokens, is_frame = list(encoding.ids), encoding.special_tokens_mask
        if all(is_frame):
            return tokens, [], []
        start = is_frame.index(0)
        end = start + is_frame.count(0)
        body = [each for token in tokens[start:end] for each in self._spellings.get(token, [token])]
        return tokens[:start], body, tokens[end:]
