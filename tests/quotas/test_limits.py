import asyncio

from hypothesis import given
from hypothesis import strategies as st

from gateway.config.settings import Quota, RateLimits
from gateway.neutral.caller import Caller
from gateway.quotas import ledger as ledger_module
from gateway.quotas.keeper import LedgerKeeper
from gateway.quotas.ledger import DAY_SECONDS, Ledger
from gateway.quotas.limits import allowances, headers, take_request
from gateway.storage import usage
from gateway.storage.database import Database

MIDNIGHT = 20_000.0 * DAY_SECONDS
ANN, BO = Caller("key", "ann"), Caller("key", "bo")


@given(st.integers(1, 200), st.lists(st.floats(0, 20), max_size=30))
def test_a_burst_is_a_minutes_worth_and_retry_after_is_enough(limit, pauses):
    limits, now = RateLimits(user=Quota(requests_per_minute=limit)), MIDNIGHT
    accounts, taken = Ledger().accounts(ANN, now), 0
    for pause in [0, *pauses]:
        now += pause
        while not (refusal := take_request(accounts, limits, now)):
            taken += 1
        assert limit <= taken <= limit + (now - MIDNIGHT + 0.01) * limit / 60
    assert take_request(accounts, limits, now + refusal.retry_after) is None


def test_a_refused_user_uses_up_nothing_of_the_key():
    limits = RateLimits(key=Quota(requests_per_minute=2), user=Quota(requests_per_minute=1))
    ledger = Ledger()
    refusals = [
        take_request(ledger.accounts(caller, MIDNIGHT), limits, MIDNIGHT)
        for caller in (ANN, ANN, ANN, BO, Caller("key"))
    ]
    assert [each and each.message.split()[1] for each in refusals] == [
        None,
        "user",
        "user",
        None,
        "key",
    ]


def test_tokens_come_back_at_midnight():
    limits, ledger, now = RateLimits(user=Quota(tokens_per_day=10)), Ledger(), MIDNIGHT - 3661
    ledger.add(ledger.accounts(ANN, now), tokens=12)
    assert take_request(ledger.accounts(ANN, now), limits, now).retry_after == 3661
    assert headers(allowances(ledger.accounts(ANN, now), limits, now)) == {
        "x-ratelimit-limit-tokens": "10",
        "x-ratelimit-remaining-tokens": "0",
        "x-ratelimit-reset-tokens": "1h1m1s",
    }
    assert take_request(ledger.accounts(ANN, MIDNIGHT), limits, MIDNIGHT) is None


def test_the_table_of_users_is_bounded_for_each_key(monkeypatch):
    monkeypatch.setattr(ledger_module, "MAX_USERS", 2)
    ledger = Ledger()
    for caller in [Caller("other", "cy"), ANN, *(Caller("key", str(n)) for n in range(9))]:
        ledger.add(ledger.accounts(caller, MIDNIGHT), requests=1)
    kept = {(account.id[0], account.name): account.counts.requests for account in ledger}
    assert kept == {
        ("other", None): 1,
        ("other", "cy"): 1,
        ("key", None): 10,
        ("key", "7"): 1,
        ("key", "8"): 1,
    }
    assert sum(counts is not None for counts in ledger.changed.values()) == 5


def test_servers_that_share_a_folder_add_their_counts(tmp_path):
    async def count():
        database = Database(tmp_path / "usage", usage.MIGRATIONS)
        store, ledgers = usage.UsageStore(database), [Ledger(), Ledger()]
        for ledger in ledgers * 2:
            ledger.add(ledger.accounts(Caller("key"), MIDNIGHT), requests=1, tokens=5)
            await LedgerKeeper(ledger, store).write()
        stored = await store.read(ledgers[0].day)
        await database.close()
        return stored

    assert asyncio.run(count()) == {("key", ""): usage.Counts(requests=4, tokens=20)}
