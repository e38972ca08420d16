"""An engine whose model is a text file. It answers with that text, a word a step."""

import re
from collections.abc import Callable
from pathlib import Path

from gateway import (
    Adapter,
    ChatRequest,
    Delta,
    Event,
    Finished,
    GatewayError,
    ModelEntry,
    Occupancy,
    Progress,
)


class Reciter(Adapter[ChatRequest, ChatRequest]):
    @classmethod
    def backends(cls) -> list[str]:
        return ["cpu"]

    def __init__(self, entry: ModelEntry, backend: str, report: Callable[[Progress], None]) -> None:
        self._words = re.findall(r"\S+\s*", Path(entry.source).read_text(encoding="utf-8"))
        self._running: dict[str, tuple[ChatRequest, int]] = {}
        if not self._words:
            raise GatewayError(f"{entry.source} has no words")

    def backend(self) -> str:
        return "cpu"

    def prepare(self, request: ChatRequest) -> ChatRequest:
        if request.choices > 1 or request.stop or request.top_logprobs is not None:
            raise GatewayError("This engine has no n, stop or logprobs.")  # a 400, before any chunk
        return request

    def submit(self, job: ChatRequest) -> None:
        self._running[job.id] = job, 0

    def step(self) -> list[Event]:
        events: list[Event] = []
        for request, said in list(self._running.values()):
            word, said = self._words[said], said + 1
            self._running[request.id] = request, said
            reason = {request.max_tokens: "length", len(self._words): "stop"}.get(said)
            events.append(Delta(request.id, 0, word, finish_reason=reason))
            if reason:
                events.append(Finished(request.id, prompt_tokens=0, completion_tokens=said))
                self.cancel(request.id)
        return events

    def cancel(self, request_id: str) -> None:
        del self._running[request_id]

    def occupancy(self) -> Occupancy:
        return Occupancy(running=len(self._running))
