import asyncio
import threading
import weakref

from gateway.api.core.transport.turns import LIGHT_COST, in_turn, in_turns
from tests.support.garbage import no_garbage_collection

OWNER, HEAVY = ("key", ""), LIGHT_COST + 1


class Body:
    pass


def test_work_that_is_cancelled_while_it_waits_lets_go_of_its_body():
    def count(body):
        yield

    async def cancel_behind_another():
        finish = threading.Event()
        running = asyncio.create_task(in_turn(OWNER, HEAVY, lambda: finish.wait(30)))
        body = Body()
        waiting = asyncio.create_task(in_turns(OWNER, HEAVY, count(body)))
        await asyncio.sleep(0)
        waiting.cancel()
        await asyncio.wait([waiting])
        finish.set()
        await running
        return weakref.ref(body)

    with no_garbage_collection():
        assert asyncio.run(cancel_behind_another())() is None


def test_heavy_work_gives_its_result():
    assert asyncio.run(in_turn(OWNER, HEAVY, lambda: "parsed")) == "parsed"
