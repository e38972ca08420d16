import asyncio
import time
from contextlib import asynccontextmanager
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from gateway import GatewayError
from gateway.access import ledger as ledgers
from gateway.access import quotas
from gateway.access.demand import Demand
from gateway.access.ledger import DAY_SECONDS, Ledger
from gateway.access.limits import allowances, headers, refusal
from gateway.access.quotas import Claim, Quotas
from gateway.config.settings import Quota, RateLimits
from gateway.neutral.caller import Caller
from gateway.storage.accounts import LEASE_SECONDS, AccountStore

MIDNIGHT = 20_000.0 * DAY_SECONDS
ANN, BO = Caller("key", "ann"), Caller("key", "bo")
CONFIG = SimpleNamespace(max_queue=512, queue_seconds=60)


def take_request(accounts, limits, now):
    """Return the refusal, if there is one."""
    if not (error := refusal(accounts, limits, now)):
        with patch("time.time", return_value=now):
            Claim(accounts, limits, lambda _: None).take(Demand())
    return error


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
    ledger.accounts(ANN, now)[1].add(tokens=12)
    assert take_request(ledger.accounts(ANN, now), limits, now).retry_after == 3661
    assert headers(allowances(ledger.accounts(ANN, now), limits, now)) == {
        "x-ratelimit-limit-tokens": "10",
        "x-ratelimit-remaining-tokens": "0",
        "x-ratelimit-reset-tokens": "1h1m1s",
    }
    assert take_request(ledger.accounts(ANN, MIDNIGHT), limits, MIDNIGHT) is None


@asynccontextmanager
async def replicas(place, count):
    databases = [place.database() for _ in range(count)]
    try:
        for each in databases:
            await each.read(lambda _: None, None, create=True)
        with patch.multiple(quotas, PATIENCE_SECONDS=30, POLL_SECONDS=0.01):
            yield [Quotas(AccountStore(each), lambda: CONFIG) for each in databases]
    finally:
        await asyncio.gather(*(each.close() for each in databases))


async def spend(server, caller, limits, tokens=0):
    """One request, which returns whether it was admitted."""
    claim = server.claim(caller, limits)
    try:
        await server.admit(claim, Demand(answers=1, each_answer=tokens))
    except GatewayError:
        return False
    await asyncio.sleep(0.001)
    claim.charge(tokens)
    server.shrink(claim, 0)
    await server.flush()
    return True


def test_a_burst_on_three_replicas_gets_one_allowance_of_requests(place):
    async def after(seconds, request):
        await asyncio.sleep(seconds)
        return await request

    async def burst():
        limits = RateLimits(user=Quota(requests_per_minute=5))
        async with replicas(place, 3) as servers:
            for seed in range(5):
                chance, caller = Random(seed), Caller("key", str(seed))
                asked = [spend(each, caller, limits) for each in servers * 20]
                admitted = await asyncio.gather(
                    *(after(chance.random() / 100, each) for each in asked)
                )
                assert sum(admitted) == 5

    asyncio.run(burst())


def test_three_replicas_pass_a_quota_of_tokens_by_one_answer_at_most(place):
    async def rounds():
        limits = RateLimits(user=Quota(tokens_per_day=1000))
        async with replicas(place, 3) as servers:
            for seed in range(4):
                chance, caller = Random(seed), Caller("key", str(seed))
                sizes = [chance.randint(50, 300) for _ in range(30)]
                asked = (spend(chance.choice(servers), caller, limits, size) for size in sizes)
                admitted = await asyncio.gather(*asked)
                assert 1000 <= sum(s for s, ok in zip(sizes, admitted, strict=True) if ok) < 1300

    asyncio.run(rounds())


def test_a_dead_replicas_reservation_lapses(place):
    async def run():
        limits, demand = RateLimits(user=Quota(tokens_per_day=100)), Demand(100)
        async with replicas(place, 2) as (dead, live):
            await dead.admit(dead.claim(ANN, limits), demand)
            waiting = asyncio.create_task(live.admit(live.claim(ANN, limits), demand))
            assert not (await asyncio.wait([waiting], timeout=0.1))[0]
            with patch("time.time", return_value=time.time() + LEASE_SECONDS + 1):
                return await asyncio.wait_for(waiting, 30)

    assert asyncio.run(run()) is None


def test_a_user_who_has_left_memory_is_still_at_their_quota(place, monkeypatch):
    async def run():
        limits = RateLimits(user=Quota(tokens_per_day=10))
        async with replicas(place, 1) as (server,):
            callers = [ANN, *(Caller("key", str(number)) for number in range(9))]
            assert all([await spend(server, each, limits, 10) for each in callers])
            assert len(server._ledger._in_use) <= 3
            return await spend(server, ANN, limits, 10)

    monkeypatch.setattr(ledgers, "REMEMBERED", 2)
    assert not asyncio.run(run())
