"""Counts a JSON text's contents without parsing it.

The limits on nested fields would multiply, so these limits bound the totals.
"""

from dataclasses import dataclass

from gateway.errors import GatewayError
from gateway.fairness.executor import Slices

MAX_BODY_BYTES = 80 * 2**20  # 48 MB of images, as base64
MAX_PUNCTUATION = 2_000_000  # values and escapes cost far more to parse than other bytes
MAX_OBJECTS = 150_000  # 8,192 messages with calls have about 30,000; 1 MB of schemas, 50,000
MAX_FIELDS = 500_000
SLICE_BYTES = 2**18


@dataclass
class Census:
    size: int = 0
    punctuation: int = 0
    """Commas, opening brackets and backslashes, even in strings: those may be parsed too."""
    objects: int = 0
    """Objects and arrays together."""
    fields: int = 0

    @property
    def cost(self) -> int:
        """The rough work to parse and validate the text, measured in bytes of plain text."""
        return self.size + 50 * self.punctuation + 1000 * self.objects

    @property
    def passed_limit(self) -> str | None:
        limits = [
            (self.size, MAX_BODY_BYTES, "bytes"),
            (self.punctuation, MAX_PUNCTUATION, "commas, brackets and backslashes"),
            (self.objects, MAX_OBJECTS, "objects and arrays"),
            (self.fields, MAX_FIELDS, "fields"),
        ]
        return next((f"{most:,} {unit}" for count, most, unit in limits if count > most), None)

    def add(self, text: bytes | bytearray) -> Slices[None]:
        """Count `text` in slices, stopping once a limit is passed."""
        self.size += len(text)
        in_string, escaping = False, b""
        for start in range(0, len(text), SLICE_BYTES):
            if self.passed_limit:
                return
            if start:
                yield
            piece = bytes(text[start : start + SLICE_BYTES])
            self.punctuation += len(piece) - len(piece.translate(None, b"{[,\\"))
            piece = escaping + piece
            if b"\\" in piece:
                piece = piece.replace(b"\\\\", b"").replace(b'\\"', b"")
            escaping = b"\\" if piece.endswith(b"\\") else b""
            runs = piece.split(b'"')  # these alternate between inside and outside a string
            structure = b"".join(runs[in_string::2])
            in_string ^= len(runs) % 2 == 0
            self.objects += structure.count(b"{") + structure.count(b"[")
            self.fields += structure.count(b":")

    def check(self) -> None:
        if limit := self.passed_limit:
            raise too_large(limit)


def too_large(limit: str) -> GatewayError:
    message = f"The body is larger than the limit of {limit}."
    return GatewayError(message, status=413, code="request_too_large")
