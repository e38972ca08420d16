import asyncio
from types import SimpleNamespace

from gateway.config.settings import Moderation
from gateway.moderation.teaching import Teacher


class GatedWorker:
    state, details = "loaded", SimpleNamespace(capabilities=["learning"])

    def __init__(self):
        self.gate, self.denied = asyncio.Semaphore(0), None

    async def ask(self, request, _):
        await self.gate.acquire()
        self.denied = request.deny


def test_scoring_waits_for_a_workers_first_lesson_and_for_no_later_one():
    async def run():
        teacher, worker = Teacher(), GatedWorker()
        teacher.set_lists(Moderation(model="ads", deny=["first"]))
        scoring = asyncio.create_task(teacher.prepare(worker))
        assert not (await asyncio.wait([scoring], timeout=0.01))[0]
        worker.gate.release()
        await scoring

        teacher.set_lists(Moderation(model="ads", deny=["second"]))
        teaching = asyncio.create_task(teacher.teach_all([worker]))
        await asyncio.wait_for(teacher.prepare(worker), 10)
        assert (teaching.done(), worker.denied) == (False, ["first"])
        worker.gate.release()
        await teaching
        assert worker.denied == ["second"]

    asyncio.run(run())
