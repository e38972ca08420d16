"""The identity of a request's sender: an API key and an end user."""

import hashlib
from typing import NamedTuple


class Caller(NamedTuple):
    key: str = ""
    """A hash of the API key. Empty on a server that has no keys."""
    user: str = ""
    """The end user, as the key's holder names them."""

    @property
    def key_fingerprint(self) -> str:
        return self.key[:12]

    @property
    def user_fingerprint(self) -> str:
        """A hash of the user's id, salted with the key, since numeric ids are easy to guess."""
        digest = hashlib.sha256(f"{self.key}:{self.user}".encode())
        return digest.hexdigest()[:16] if self.user else ""
