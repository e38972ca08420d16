"""A GGUF's tokenizer. llama.cpp allows these calls from any thread."""

import copy
import ctypes
import sys
from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import llama_cpp
from llguidance import LLTokenizer

from gateway.chat.output.shape import COMMON_MARKERS
from gateway.chat.prompt.markers import Markers
from gateway.chat.prompt.pieces import Splitter
from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.model import LlamaModel
from gateway.unicode import normalised
from gateway.weights.keys import NFC_KEY

# Qwen's tokenizers compose characters first. GGUF has no key for that, and llama.cpp skips it.
NFC_PRE_TOKENIZERS = {"qwen2", "qwen35"}
CONTROL = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
ADDED = llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED
STRIPS = llama_cpp.LLAMA_TOKEN_ATTR_LSTRIP | llama_cpp.LLAMA_TOKEN_ATTR_RSTRIP
# llama.cpp has loops of its own for these, which take a word of any length. Others use std::regex.
LINEAR_PRE_TOKENIZERS = {"qwen2", "qwen35", "llama-bpe", "gpt-2"}
# llama_tokenize: vocabulary, text, its length, tokens, their room, add_special, parse_special
TOKENIZE = ctypes.CFUNCTYPE(
    ctypes.c_int32,
    *(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int32, ctypes.POINTER(ctypes.c_int32)),
    *(ctypes.c_int32, ctypes.c_bool, ctypes.c_bool),
)


class LlamaVocabulary:
    def __init__(self, model: LlamaModel) -> None:
        self._handle = handle = model.vocab
        self._text = model.token_text
        self.size = model.vocabulary_size
        self.end_tokens = frozenset(
            token for token in range(self.size) if llama_cpp.llama_vocab_is_eog(handle, token)
        )
        attributes = [llama_cpp.llama_vocab_get_attr(handle, token) for token in range(self.size)]
        pre_tokenizer = model.metadata("tokenizer.ggml.pre")
        self._adds_space = llama_cpp.llama_vocab_type(handle) == llama_cpp.LLAMA_VOCAB_TYPE_SPM
        self._splitters = {
            markers: Splitter(
                self._specials(attributes, ADDED | CONTROL if markers else ADDED),
                partial(self._tokenize, markers=markers),
                cuts_words=pre_tokenizer not in LINEAR_PRE_TOKENIZERS,
                neutral_lead="\n" if self._adds_space else "",
            )
            for markers in (True, False)
        }
        self._shown = self._control_among(COMMON_MARKERS, attributes)
        """Markers that the file calls control tokens, which would hide them from an answer."""
        for token in self._shown.values():
            attributes[token] = ADDED
        self._attributes = attributes
        self.control_tokens = frozenset(
            token for token, bits in enumerate(attributes) if bits & CONTROL
        )
        self._hidden = self.control_tokens
        self.control_markers = self._markers(attributes, CONTROL)
        self.text_markers = self._markers(attributes, ADDED)

        bare, framed = self._tokenize("a"), self._tokenize("a", framed=True)
        start = framed.index(bare[0]) if bare else 0
        self.opening, self.closing = framed[:start], framed[start + len(bare) :]
        nfc = model.metadata(NFC_KEY)
        self._nfc = nfc == "true" if nfc else pre_tokenizer in NFC_PRE_TOKENIZERS

    def showing(self, markers: Iterable[str]) -> Self:
        """Return a copy for answers, in which these markers are visible and match as text."""
        twin = copy.copy(self)
        twin._shown = self._shown | self._control_among(markers, self._attributes)
        twin._hidden = self._hidden.difference(twin._shown.values())
        return twin

    def normalise(self, text: str) -> str:
        return normalised("NFC", text) if self._nfc else text

    def encode(
        self, text: str, *, continuing: bool = False, markers: bool = True, limit: int = sys.maxsize
    ) -> list[int]:
        if text and continuing and self._adds_space:
            # SentencePiece puts a space before any text. Let a line break take it, and drop both.
            added = len(self.encode("\n"))
            return self.encode("\n" + text, markers=markers, limit=limit + added)[added:]
        tokens: list[int] = []
        for piece in self._splitters[markers].tokens(text):
            tokens += piece
            if len(tokens) > limit:
                break
        return tokens

    def grammar_tokenizer(self) -> LLTokenizer:
        """Build a tokenizer like llguidance's own bridge, but matching `<tool_call>` as text."""
        special = self._hidden | self.end_tokens
        pieces = [b"\xff" * (t in special) + self.spelling(t) for t in range(self.size)]
        # It is kept here, because llguidance holds only its address.
        self._forcing = self._tokenize_shown() if self._shown else library.symbols.llama_tokenize
        tokenize = ctypes.cast(self._forcing, ctypes.c_void_p).value
        bridge: Any = LLTokenizer
        tokenizer: LLTokenizer = bridge.from_llamacpp(
            tokens=pieces,
            vocab_ptr=self._handle,
            tokenize_fptr=tokenize,
            eos_token=sorted(self.end_tokens),
        )
        return tokenizer

    def _tokenize_shown(self) -> Any:
        """Return a tokenizer for forced text. llguidance's own would spell out shown markers."""
        markers = Markers(self._shown).whole

        def tokenize(_: int, data: int, size: int, out: Any, room: int, *flags: bool) -> int:
            tokens: list[int] = []
            text = ctypes.string_at(data, size).decode(errors="replace")
            for index, part in enumerate(markers.split(text)):
                if index % 2:
                    tokens.append(self._shown[part])
                else:
                    tokens += self.encode(part, continuing=True, markers=False)
            if len(tokens) > room:
                return -len(tokens)
            for index, token in enumerate(tokens):
                out[index] = token
            return len(tokens)

        return TOKENIZE(tokenize)

    def _control_among(self, markers: Iterable[str], attributes: list[int]) -> dict[str, int]:
        found = {marker: self._tokenize(marker) for marker in markers}
        single = {marker: tokens[0] for marker, tokens in found.items() if len(tokens) == 1}
        return {
            marker: token
            for marker, token in single.items()
            if attributes[token] & CONTROL and token not in self.end_tokens
        }

    def _tokenize(self, text: str, *, framed: bool = False, markers: bool = True) -> list[int]:
        data = text.encode()
        count = -(len(data) + 1)
        while count < 0:  # a negative count is the room that llama.cpp needs
            tokens = (llama_cpp.llama_token * -count)()
            count = llama_cpp.llama_tokenize(
                self._handle, data, len(data), tokens, len(tokens), framed, markers
            )
        return list(tokens[:count])

    def piece(self, token: int) -> bytes:
        return b"" if token in self._hidden else self.spelling(token)

    def spelling(self, token: int) -> bytes:
        size = -64
        while size < 0:
            buffer = ctypes.create_string_buffer(-size)
            size = llama_cpp.llama_token_to_piece(self._handle, token, buffer, -size, 0, True)
        return buffer.raw[:size]

    def _specials(self, attributes: list[int], wanted: int) -> list[str]:
        """Return the texts that llama.cpp takes as single tokens wherever they stand."""
        texts = (self._text(token) for token, bits in enumerate(attributes) if bits & wanted)
        if any(bits & STRIPS for bits in attributes):  # a neighbour may swallow white space
            texts = (text for text in texts if text == text.strip())
        return [text for text in texts if text and "\ufffd" not in text]

    def _markers(self, attributes: list[int], wanted: int) -> list[str]:
        texts = (self._text(token) for token, bits in enumerate(attributes) if bits & wanted)
        # Some vocabularies add single characters or runs of white space: those are plain text.
        return [text for text in texts if len(text.strip()) > 1]
