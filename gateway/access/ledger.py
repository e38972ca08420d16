"""This server's view of today's accounts, and what it has still to add to them. Pure."""

from dataclasses import dataclass
from weakref import WeakValueDictionary

from cachetools import LRUCache

from gateway.neutral.caller import Caller
from gateway.storage.accounts import AccountId, Change, Totals

DAY_SECONDS = 86_400
REMEMBERED = 100_000  # the database has the rest


@dataclass(eq=False, slots=True, weakref_slot=True)
class Account:
    id: AccountId
    tokens: int = 0
    reserved: int = 0
    """The tokens that requests in flight may still use, on all servers."""
    rested_at: float = 0
    """When its allowance of requests will be whole again."""
    held: int = 0
    """This server's part of `reserved`."""
    unsent_tokens: int = 0
    unsent_reserved: int = 0
    unsent_rest: float = 0

    @property
    def is_sent(self) -> bool:
        return not (self.unsent_tokens or self.unsent_reserved or abs(self.unsent_rest) > 1e-9)

    def add(self, *, tokens: int = 0, reserved: int = 0, rest: float = 0, now: float = 0) -> None:
        self.tokens += tokens
        self.unsent_tokens += tokens
        self.reserved += reserved
        self.held += reserved
        self.unsent_reserved += reserved
        self.rested_at = max(self.rested_at, now) + rest
        self.unsent_rest += rest

    def unsent(self) -> Change:
        return Change(
            self.unsent_tokens,
            self.unsent_reserved,
            self.unsent_rest,
            self.rested_at,
            self.held > 0,
        )

    def settle(self, sent: Change, totals: Totals) -> None:
        """Take the totals of all servers, which now include `sent`."""
        self.unsent_tokens -= sent.tokens
        self.unsent_reserved -= sent.reserved
        self.unsent_rest -= sent.rest
        self.tokens = totals.tokens + self.unsent_tokens
        self.reserved = max(totals.reserved + self.unsent_reserved, self.held)
        self.rested_at = totals.rested_at + self.unsent_rest

    def go_alone(self) -> None:
        """Forget what would be out of date by the end of an outage. Tokens wait for that end."""
        self.reserved, self.unsent_rest = self.held, 0


class Ledger:
    def __init__(self) -> None:
        self._recent: LRUCache[tuple[str, str], Account] = LRUCache(REMEMBERED)
        self._in_use: WeakValueDictionary[tuple[str, str], Account] = WeakValueDictionary()

    def accounts(self, caller: Caller, now: float) -> list[Account]:
        """Return the key's account, then the user's if it names one. Days are UTC's."""
        day, key = int(now // DAY_SECONDS), caller.key_fingerprint
        users = ["", caller.user_fingerprint] if caller.user else [""]
        return [self._account(AccountId(day, key, user)) for user in users]

    def _account(self, account_id: AccountId) -> Account:
        holder = account_id.key, account_id.user_fingerprint
        account = self._recent[holder] = self._in_use.setdefault(holder, Account(account_id))
        if account.id.day < account_id.day:
            account.id = account_id
            account.tokens = account.unsent_tokens = 0
            account.reserved = account.unsent_reserved = account.held
        return account
