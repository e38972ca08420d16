"""Who asks."""

import hashlib
from typing import Any, NamedTuple

KEY_FINGERPRINT_LENGTH = 12
MAX_IDENTIFIER = 256
PERSON = "user:"


class Caller(NamedTuple):
    key: str = ""
    """What its API key's data belongs to: 64 hex digits. Empty on a server that has no keys."""
    user: str = ""
    """The end user, as the key's holder names them."""

    @property
    def key_fingerprint(self) -> str:
        return self.key[:KEY_FINGERPRINT_LENGTH]

    @property
    def user_fingerprint(self) -> str:
        """A hash of the user's id, salted with the key, since many ids are guessable numbers."""
        digest = hashlib.sha256(f"{self.key}:{self.user}".encode())
        return digest.hexdigest()[:16] if self.user else ""


def person(user: str) -> str:
    """Return the name under which an end user's cached text is erased, whatever their key."""
    return PERSON + hashlib.sha256(user.encode()).hexdigest()[:32] if user else ""


def end_user_id(value: Any) -> str:
    """Return a user id, which may be a number, as text. A long one is cut and ends in a hash."""
    text = str(value) if type(value) in (str, int) else ""
    if len(text) <= MAX_IDENTIFIER:
        return text
    return text[: MAX_IDENTIFIER - 64] + hashlib.sha256(text.encode()).hexdigest()
