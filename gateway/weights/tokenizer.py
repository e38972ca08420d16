"""A checkpoint's tokenizer as GGUF metadata.

GGUF cannot hold a tokenizer's rules, only the name of a set that llama.cpp has built in. So a
tokenizer is imported only if its rules are exactly one of those.
"""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, NonNegativeInt

from gateway.errors import GatewayError
from gateway.weights.architecture import cannot_import
from gateway.weights.json_file import read_json
from gateway.weights.keys import NFC_KEY, SPECIAL_TOKEN_KEYS

NORMAL, CONTROL, USER_DEFINED, UNUSED = 1, 3, 4, 5  # llama_token_type

_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
_REST = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
# (the pre-tokenizer's steps, whether a whole word in the vocabulary skips the merges)
PRE_TOKENIZERS = {
    (("gpt-2 words",), False): "gpt-2",
    (("digits", "gpt-2 words"), False): "smollm",
    ((_WORDS + r"\p{N}" + _REST, "bytes"), False): "qwen2",
    ((_WORDS + r"\p{N}{1,3}" + _REST, "bytes"), True): "llama-bpe",
}


class _AddedToken(BaseModel):
    content: str
    id: NonNegativeInt = 0
    special: bool = False
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False


class _TokenizerFile(BaseModel):
    model: dict[str, Any]
    added_tokens: list[_AddedToken] = []
    normalizer: dict[str, Any] | None = None
    pre_tokenizer: dict[str, Any] | None = None
    post_processor: dict[str, Any] | None = None


class _TokenizerConfig(BaseModel):
    added_tokens_decoder: dict[NonNegativeInt, _AddedToken] = {}
    chat_template: str | list[dict[str, str]] | None = None
    bos_token: str | _AddedToken | None = None
    eos_token: str | _AddedToken | None = None
    unk_token: str | _AddedToken | None = None
    pad_token: str | _AddedToken | None = None


class _GenerationConfig(BaseModel):
    eos_token_id: int | list[int] | None = None


def tokenizer_metadata(folder: Path, vocab_size: int) -> dict[str, Any]:
    if not (folder / "tokenizer.json").exists():
        raise cannot_import("a checkpoint with no tokenizer.json")
    tokenizer = read_json(folder / "tokenizer.json", _TokenizerFile)
    config = read_json(folder / "tokenizer_config.json", _TokenizerConfig)
    pre_tokenizer = _pre_tokenizer_name(tokenizer)
    tokens, types = _vocabulary(tokenizer, config, vocab_size)
    merges = [
        pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer.model["merges"]
    ]
    first, last = _framing(tokenizer.post_processor, config, tokens)
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": pre_tokenizer,
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": types,
        "tokenizer.ggml.merges": merges,
        **_chat_template(folder, config),
        "tokenizer.ggml.add_bos_token": bool(first),
        "tokenizer.ggml.add_eos_token": bool(last),
        NFC_KEY: tokenizer.normalizer is not None,
        **_special_token_ids(folder, config, tokens, last),
    }


def _pre_tokenizer_name(tokenizer: _TokenizerFile) -> str:
    model = tokenizer.model
    extras = ("byte_fallback", "continuing_subword_prefix", "end_of_word_suffix", "dropout")
    rules = (_steps(tokenizer.pre_tokenizer), bool(model.get("ignore_merges")))
    if (
        model.get("type") != "BPE"
        or any(model.get(extra) for extra in extras)
        or tokenizer.normalizer not in (None, {"type": "NFC"})
        or rules not in PRE_TOKENIZERS
    ):
        raise cannot_import("a tokenizer unlike Qwen's, SmolLM's, Llama 3's or GPT-2's")
    return PRE_TOKENIZERS[rules]


def _steps(pre_tokenizer: dict[str, Any] | None) -> tuple[str, ...]:
    match pre_tokenizer:
        case {"type": "Sequence", "pretokenizers": list(steps)}:
            return tuple(name for step in steps for name in _steps(step))
        case {"type": "ByteLevel", "add_prefix_space": False, **options}:
            return ("gpt-2 words" if options.get("use_regex", True) else "bytes",)
        case {"type": "Digits", "individual_digits": True}:
            return ("digits",)
        case {
            "type": "Split",
            "pattern": {"Regex": regex},
            "behavior": "Isolated",
            "invert": False,
        }:
            return (regex,)
    return ("unknown",)


def _vocabulary(
    tokenizer: _TokenizerFile, config: _TokenizerConfig, size: int
) -> tuple[list[str], list[int]]:
    entries = {index: (text, NORMAL) for text, index in tokenizer.model["vocab"].items()}
    added = {token.id: token for token in tokenizer.added_tokens} | config.added_tokens_decoder
    for index, token in added.items():
        if token.single_word or token.lstrip or token.rstrip:
            raise cannot_import(f"a tokenizer whose {token.content!r} depends on its neighbours")
        entries[index] = (token.content, CONTROL if token.special else USER_DEFINED)
    if max(entries) >= size:
        raise GatewayError(f"its tokenizer has the id {max(entries)}, but its vocab_size is {size}")
    rows = [entries.get(index, (f"[PAD{index}]", UNUSED)) for index in range(size)]
    return [text for text, _ in rows], [kind for _, kind in rows]


def _chat_template(folder: Path, config: _TokenizerConfig) -> dict[str, str]:
    template = config.chat_template
    if (file := folder / "chat_template.jinja").exists():
        template = file.read_text(encoding="utf-8")
    elif isinstance(template, list):
        template = {each.get("name"): each.get("template") for each in template}.get("default")
    return {"tokenizer.chat_template": template} if template else {}


def _framing(
    post_processor: dict[str, Any] | None, config: _TokenizerConfig, tokens: list[str]
) -> tuple[str | None, str | None]:
    """Return the tokens that raw text gets before and after it, all that GGUF can express."""
    steps = (post_processor or {}).get("processors", [post_processor or {}])
    pieces = [piece for step in steps for piece in step.get("single", [])]
    names = [piece.get("SpecialToken", {}).get("id") for piece in pieces] or [None]
    first, last = names[0], names[-1]
    if (
        len(names) > 3
        or first not in (None, _content(config.bos_token))
        or last not in (None, *tokens)
    ):
        raise cannot_import("a tokenizer that frames a text in more than BOS and one end token")
    return first, last


def _content(token: str | _AddedToken | None) -> str | None:
    return token.content if isinstance(token, _AddedToken) else token


def _special_token_ids(
    folder: Path, config: _TokenizerConfig, tokens: list[str], appended: str | None
) -> dict[str, int]:
    """llama.cpp appends only the EOS, so an `appended` token becomes it, as in its converter."""
    ids = {}
    for variable, key in SPECIAL_TOKEN_KEYS.items():
        if (text := _content(getattr(config, variable))) is not None and text in tokens:
            ids[key] = tokens.index(text)

    # transformers stops at the tokens in generation_config.json, which may be others or several.
    file = folder / "generation_config.json"
    stops = read_json(file if file.exists() else folder / "config.json", _GenerationConfig)
    listed = [stops.eos_token_id] if isinstance(stops.eos_token_id, int) else stops.eos_token_id
    candidates = [ids.get(SPECIAL_TOKEN_KEYS["eos_token"], -1), *(listed or [])]
    candidates = [tokens.index(appended), *candidates] if appended else candidates
    ends = list(dict.fromkeys(token for token in candidates if 0 <= token < len(tokens)))
    keys = [f"tokenizer.ggml.{name}_token_id" for name in ("eos", "eot", "eom")]
    if not 0 < len(ends) <= len(keys):
        raise cannot_import(f"a model with {len(ends)} end tokens")
    return ids | dict(zip(keys, ends, strict=False))
