"""A place on the Hugging Face hub, however people write it."""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import parse_qs, quote, unquote, urlsplit

HUB_PREFIX = "hf:"
FORM = "hf:OWNER/REPO[:QUANTIZATION] or hf:OWNER/REPO/FILE"
TEMPLATE_SUFFIXES = (".jinja", ".jinja2", ".j2", ".json")

_ADDRESS = re.compile(r"(https?://)?(www\.)?(huggingface\.co|hf\.co)/", re.IGNORECASE)
_BARE = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.gguf)(:\w[\w.-]*)?", re.ASCII | re.IGNORECASE)
_TAG = re.compile(r":(\w[\w.-]*)$")


@dataclass(frozen=True)
class HubName:
    repository: str
    path: str = ""
    """A file or folder inside the repository."""
    revision: str | None = None
    quantization: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `hf:…`, a web address or OWNER/REPO."""
        if _ADDRESS.match(text):
            text = _from_address(text)
        text = text.removeprefix(HUB_PREFIX).removeprefix("//").rstrip("/")
        quantization = None
        if (tag := _TAG.search(text)) and not text.lower().endswith(".gguf"):
            text = text[: tag.start()]
            quantization = None if tag[1].lower() == "latest" else tag[1].upper()
        parts = text.split("/")
        name, _, revision = parts[1].partition("@") if len(parts) > 1 else ("", "", "")
        steps = [*parts, name, *unquote(revision or "main").split("/")]
        if {"", ".", ".."} & set(steps):
            raise ValueError(f"a hub source is written {FORM}")
        path = "/".join(parts[2:])
        return cls(f"{parts[0]}/{name}", path, unquote(revision) or None, quantization)

    @property
    def is_gguf(self) -> bool:
        return self.path.lower().endswith(".gguf")

    @property
    def is_template(self) -> bool:
        return self.path.lower().endswith(TEMPLATE_SUFFIXES)

    @property
    def is_file(self) -> bool:
        return self.is_gguf or self.is_template

    def __str__(self) -> str:
        revision = f"@{quote(self.revision, safe='')}" if self.revision else ""
        path = f"/{self.path}" if self.path else ""
        tag = f":{self.quantization}" if self.quantization else ""
        return f"{HUB_PREFIX}{self.repository}{revision}{path}{tag}"


def is_address(text: str) -> bool:
    return bool(_ADDRESS.match(text))


def could_be_repository(text: str) -> bool:
    """Return whether the text has the form OWNER/REPO, which may also be a relative path."""
    return bool(_BARE.fullmatch(text)) and not text.lower().endswith(TEMPLATE_SUFFIXES)


def _from_address(address: str) -> str:
    url = urlsplit("/" + _ADDRESS.sub("", address, count=1))
    match url.path.strip("/").split("/"):
        case [owner, name, "blob" | "raw" | "resolve" | "tree", revision, *inside]:
            name += "" if revision == "main" else f"@{revision}"
        case [owner, name, *inside]:
            inside = inside or parse_qs(url.query).get("show_file_info", [])
        case _:
            return ""
    return "/".join([owner, name, *map(unquote, inside)])
