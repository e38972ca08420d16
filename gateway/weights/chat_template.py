"""Reads an entry's `chat_template`: Jinja, or a JSON file of transformers' that holds it."""

import codecs
from pathlib import Path

from pydantic import BaseModel

from gateway.errors import GatewayError
from gateway.weights.json_file import read_json

MAX_FILE_BYTES = 16 * 2**20  # a tokenizer_config.json may list many thousands of tokens
MAX_CHARACTERS = 2**18


class _Named(BaseModel):
    name: str
    template: str


class _Holder(BaseModel):
    chat_template: str | list[_Named] | None = None


def read_chat_template(path: Path) -> str:
    check_is_file(path)
    if path.stat().st_size > MAX_FILE_BYTES:
        raise _refused(path, f"is larger than the limit of {MAX_FILE_BYTES:,} bytes")
    source = _from_json(path) if path.suffix.lower() == ".json" else _text(path)
    if not source.strip():
        raise _refused(path, "holds no template")
    if len(source) > MAX_CHARACTERS:
        raise _refused(path, f"is longer than the limit of {MAX_CHARACTERS:,} characters")
    return source


def check_is_file(path: Path) -> None:
    if not path.is_file():
        raise _refused(path, "is not a file" if path.exists() else "does not exist")


def _from_json(path: Path) -> str:
    held = read_json(path, _Holder).chat_template
    if isinstance(held, list):
        return {each.name: each.template for each in held}.get("default", "")
    return held or ""


def _text(path: Path) -> str:
    """Read UTF-8, or the UTF-16 that Windows PowerShell's `>` writes. Jinja handles CRLF itself."""
    try:
        data = path.read_bytes()
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return data.decode("utf-16" if is_wide else "utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise _refused(path, f"cannot be read as text: {error}") from error


def _refused(path: Path, cause: str) -> GatewayError:
    return GatewayError(f"the chat_template {path} {cause}")
