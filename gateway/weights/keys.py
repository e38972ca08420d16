"""GGUF metadata keys that the importer writes and the engine reads."""

from typing import Any

NFC_KEY = "gateway.tokenizer.nfc"

SPECIAL_TOKEN_KEYS = {
    "bos_token": "tokenizer.ggml.bos_token_id",
    "eos_token": "tokenizer.ggml.eos_token_id",
    "unk_token": "tokenizer.ggml.unknown_token_id",
    "pad_token": "tokenizer.ggml.padding_token_id",
}

TOKENIZER_KEY = "gateway.tokenizer.json"
"""An encoder's own tokenizer, as the `tokenizers` library saves one."""
INPUT_LENGTH_KEY = "gateway.input_length"
"""The longest input that its maker gives an encoder, which may be less than its positions."""
SECOND_SEGMENT_KEY = "gateway.second_segment_offset"
"""What is added to the token ids of a pair's document, to give them the second token type."""

# llama.cpp's own.
RERANK_TEMPLATE_KEY = "tokenizer.chat_template.rerank"
TYPE_COUNT_KEY = "tokenizer.ggml.token_type_count"

Metadata = dict[str, Any]
