"""Long texts are tokenized in pieces, on real llama.cpp with each kind of tokenizer."""

from contextlib import closing
from unittest.mock import patch

import gguf
import llama_cpp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.chat.prompt import pieces
from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.vocabulary import LlamaVocabulary
from tests.support.gguf_models import write_gguf
from tests.support.server import error_of

KINDS = ["qwen2", "llama-bpe", "falcon", "sentencepiece", "phi-3"]
FRAGMENTS = [
    *["<think>", "</think>", "<|im_end|>", "<think>!", "<thi", "nk>", "<|", "|>", "<", "!"],
    *["the", " the", "e t", "quick", "it's", "2024", "1", "你好", "é", "😀", "_"],
    *[" ", "  ", "\n", "\n\n", "\r\n", "\t", ",", ".", "。", "，"],
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), min_size=10, max_size=60).map("".join)


def sentencepiece():
    """One of its tokens spans two words, and one marker begins with another."""
    kinds = {
        gguf.TokenType.UNKNOWN: ["<unk>"],
        gguf.TokenType.CONTROL: ["<s>", "</s>", "<|endoftext|>", "<|im_end|>"],
        gguf.TokenType.USER_DEFINED: ["<think>", "</think>", "<think>!", "\t\t"],
        gguf.TokenType.BYTE: [f"<0x{byte:02X}>" for byte in range(256)],
        gguf.TokenType.NORMAL: ["▁t", "e▁t", "he", "▁the", "▁▁", "the", *"▁thequick.,"],
    }
    tokens = [(text, int(kind)) for kind, texts in kinds.items() for text in texts]
    return {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": [text for text, _ in tokens],
        "tokenizer.ggml.token_type": [kind for _, kind in tokens],
        "tokenizer.ggml.scores": [-float(index) for index in range(len(tokens))],
    }


def make_llama(path, metadata):
    sizes = {"block_count": 1, "context_length": 64, "attention.head_count": 1}
    sizes |= {"embedding_length": 32, "feed_forward_length": 32}
    settings = {f"llama.{key}": value for key, value in sizes.items()}
    settings["llama.attention.layer_norm_rms_epsilon"] = 1e-6
    shapes = {"token_embd": [len(metadata["tokenizer.ggml.tokens"]), 32], "output_norm": [32]}
    shapes |= {f"blk.0.{name}_norm": [32] for name in ("attn", "ffn")}
    shapes |= {f"blk.0.attn_{name}": [32, 32] for name in ("q", "k", "v", "output")}
    shapes |= {f"blk.0.ffn_{name}": [32, 32] for name in ("gate", "up", "down")}
    weights = {f"{name}.weight": shape for name, shape in shapes.items()}
    return write_gguf(path, "llama", settings | metadata, weights)


@pytest.fixture(scope="module", params=KINDS)
def each_vocabulary(request, tmp_path_factory, tiny_gguf):
    """falcon is split by std::regex. In a model named phi-3, markers swallow white space."""
    if request.param in ("sentencepiece", "phi-3"):
        metadata = sentencepiece() | {"general.name": request.param}
    else:
        fields = gguf.GGUFReader(tiny_gguf).fields
        metadata = {key: field.contents() for key, field in fields.items() if "tokenizer" in key}
        metadata["tokenizer.ggml.pre"] = request.param
    path = make_llama(tmp_path_factory.mktemp("tokenizer") / "model.gguf", metadata)
    with closing(LlamaModel(path, [], None, lambda _: None)) as model:
        yield LlamaVocabulary(model)


@pytest.fixture
def reads(monkeypatch):
    """The bytes in each call to llama.cpp, whose time is quadratic in them."""
    sizes, tokenize = [], llama_cpp.llama_tokenize

    def counted(handle, data, *others):
        sizes.append(len(data))
        return tokenize(handle, data, *others)

    monkeypatch.setattr(llama_cpp, "llama_tokenize", counted)
    return sizes


@given(text=TEXTS, size=st.integers(1, 40), markers=st.booleans())
def test_pieces_give_the_tokens_of_the_whole(each_vocabulary, text, size, markers):
    whole = each_vocabulary._tokenize(text, markers=markers)
    with patch.object(pieces, "PIECE_CHARACTERS", size):
        assert each_vocabulary.encode(text, markers=markers) == whole


@pytest.mark.parametrize("unit", ["<think>", "<|im_end|>a", "😀 "])
def test_llama_cpp_reads_a_long_text_once_and_in_short_pieces(each_vocabulary, reads, unit):
    text = unit * 3000
    tokens = each_vocabulary.encode(text)
    assert max(reads) < 3 * pieces.PIECE_CHARACTERS
    assert sum(reads) < 1.2 * len(text.encode())
    assert tokens == each_vocabulary._tokenize(text)


def test_tokenizing_stops_soon_after_the_limit(each_vocabulary, reads):
    tokens = each_vocabulary.encode("<think>" * 20_000, limit=100)
    assert tokens[:101] == each_vocabulary.encode("<think>") * 101
    assert sum(reads) < 2 * pieces.PIECE_CHARACTERS


def test_a_word_too_long_for_the_stack_keeps_every_character(each_vocabulary):
    word = "qu" * 30_000
    spelled = b"".join(map(each_vocabulary.spelling, each_vocabulary.encode(word)))
    assert spelled.decode().removeprefix(" ") == word


def test_a_prompt_of_repeated_markers_is_refused_without_being_counted(server):
    body = {"model": "tiny", "prompt": "<think>" * 18_000}
    response = server.http.post("/v1/completions", json=body)
    assert "over 8192 tokens" in error_of(response, 400, code="context_length_exceeded")
