"""Today's totals, which quotas are held against. All servers add to the same rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import BigInteger, Connection, Double, Executable, bindparam, case, delete

from gateway.storage.database import Database
from gateway.storage.schema import accounts
from gateway.storage.statements import greatest, least, upsert

LEASE_SECONDS = 10  # a server that dies stops renewing its reservations, and they lapse


class AccountId(NamedTuple):
    day: int
    key: str
    user_fingerprint: str
    """Empty for the key's own total."""


@dataclass(frozen=True, slots=True)
class Change:
    """What one server adds to an account."""

    tokens: int
    reserved: int
    rest: float
    """The seconds that its requests put `rested_at` off by."""
    rested_at: float
    """For a row that is new, as after midnight."""
    holds_reservation: bool


class Totals(NamedTuple):
    tokens: int
    reserved: int
    rested_at: float


class AccountStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._statement: Executable | None = None

    async def exchange(
        self, changes: Mapping[AccountId, Change], now: float, most_rest: float
    ) -> dict[AccountId, Totals]:
        """Add these changes, and return each account's totals over all servers."""

        def work(connection: Connection) -> dict[AccountId, Totals]:
            # To build it takes longer than to run it.
            statement = self._statement = (
                self._statement if self._statement is not None else _addition(connection)
            )
            totals = {}
            for account, change in sorted(changes.items()):  # or two replicas could deadlock
                values = account._asdict() | {
                    "tokens": change.tokens,
                    "reserved": max(change.reserved, 0),
                    "reserved_until": now + LEASE_SECONDS if change.holds_reservation else 0,
                    "rested_at": change.rested_at,
                    "more_reserved": change.reserved,
                    "rest": change.rest,
                    "now": now,
                    "latest": now + most_rest,
                }
                totals[account] = Totals(*connection.execute(statement, values).one())
            return totals

        return await self._database.write(work, owner="quotas", durable=False, patient=True)

    async def expire(self, today: int) -> None:
        await self._database.change_rows(delete(accounts), accounts.c.day < today - 1)


def _addition(connection: Connection) -> Executable:
    statement, row = upsert(connection, accounts), accounts.c
    now, latest, rest = (bindparam(name, type_=Double) for name in ("now", "latest", "rest"))
    reserved = case((row.reserved_until > now, row.reserved), else_=0)
    sums = {
        "tokens": row.tokens + statement.excluded.tokens,
        "reserved": greatest(reserved + bindparam("more_reserved", type_=BigInteger), 0),
        "reserved_until": greatest(row.reserved_until, statement.excluded.reserved_until),
        "rested_at": least(greatest(row.rested_at, now), latest) + rest,
    }
    statement = statement.on_conflict_do_update(
        index_elements=list(accounts.primary_key), set_=sums
    )
    return statement.returning(row.tokens, row.reserved, row.rested_at)
