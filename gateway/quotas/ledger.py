"""Today's counts for each key and end user. Pure: the time is given."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field

from gateway.neutral.caller import Caller
from gateway.storage.usage import AccountId, Counts

DAY_SECONDS = 86_400
MAX_USERS = 50_000  # of one key. Past it, the one that was seen longest ago is forgotten


@dataclass(eq=False, slots=True)
class Account:
    id: AccountId
    counts: Counts = field(default_factory=Counts)
    name: str | None = None
    """A user's, once they have been seen since the start."""
    rested_at: float = 0
    """When its allowance of requests will be whole again."""
    reserved: int = 0
    """The tokens that its requests in flight may still use."""


class Ledger:
    def __init__(self) -> None:
        self.day = 0
        self.changed: dict[AccountId, Counts | None] = {}
        """What is still to be added on disk. None is an account to delete."""
        self._keys: dict[str, OrderedDict[str, Account]] = {}

    def __iter__(self) -> Iterator[Account]:
        return (account for accounts in self._keys.values() for account in accounts.values())

    def turn_day(self, now: float) -> None:
        """Days are UTC's."""
        if (day := int(now // DAY_SECONDS)) > self.day:
            self.day, self.changed = day, {}
            for account in self:
                account.counts = Counts()

    def restore(self, stored: dict[AccountId, Counts]) -> None:
        for account_id, counts in stored.items():
            self._account(account_id).counts = counts

    def accounts(self, caller: Caller, now: float) -> list[Account]:
        """The key's, then the user's if it names one."""
        self.turn_day(now)
        accounts = [self._account((caller.key_fingerprint, ""))]
        if caller.user:
            accounts.append(self._account((caller.key_fingerprint, caller.user_fingerprint)))
            accounts[-1].name = caller.user
        return accounts

    def add(
        self, accounts: list[Account], *, requests: int = 0, tokens: int = 0, flagged: int = 0
    ) -> None:
        for account in accounts:
            key, user = account.id
            added = Counts(requests, max(tokens, -account.counts.tokens), flagged)
            account.counts += added
            if self._keys[key].get(user) is account:
                self.note_change(account.id, added)

    def note_change(self, account_id: AccountId, added: Counts) -> None:
        self.changed[account_id] = (self.changed.get(account_id) or Counts()) + added

    def _account(self, account_id: AccountId) -> Account:
        key, user = account_id
        accounts = self._keys.setdefault(key, OrderedDict({"": Account((key, ""))}))
        account = accounts.setdefault(user, Account(account_id))
        accounts.move_to_end(user)
        if len(accounts) > 1 + MAX_USERS:
            oldest = accounts.pop(next(filter(None, accounts)))
            self.changed[oldest.id] = None
        return account
