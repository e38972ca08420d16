"""Who asks."""

import hashlib
from typing import NamedTuple


class Caller(NamedTuple):
    key: str = ""
    """A hash of its API key. Empty on a server that has no keys."""
    user: str = ""
    """The end user, as the key's holder names them."""

    @property
    def key_fingerprint(self) -> str:
        return self.key[:12]

    @property
    def user_fingerprint(self) -> str:
        return hashlib.sha256(self.user.encode()).hexdigest()[:12] if self.user else ""
