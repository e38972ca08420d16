"""An engine from another package, built on the public interface alone.

It repeats the last message, a character a step. While a file named `hold` lies beside its source,
it does not finish loading.
"""

import json
import os
import time
from pathlib import Path

import gateway


class EchoAdapter(gateway.Adapter):
    @classmethod
    def backends(cls):
        return ["metal", "cpu"]

    @classmethod
    def describe(cls, entry, report):
        behaviour = json.loads(Path(entry.source).read_text())
        return gateway.ModelDetails(**{k: behaviour.get(k, 0) for k in ("memory", "shortfall")})

    def __init__(self, entry, backend, report):
        source = Path(entry.source)
        self._behaviour = json.loads(source.read_text())
        with source.with_suffix(".loads").open("a") as loads:
            print(backend, file=loads)
        report(gateway.Progress("warming", 1, 4))
        while source.with_suffix(".hold").exists():
            time.sleep(0.01)
        if backend in self._behaviour.get("fails_on", []):
            raise gateway.GatewayError(f"{backend} is out of memory")
        if self._behaviour.get("aborts"):
            os.abort()
        self._backend = self._behaviour.get("reports", backend)
        self._positions = {}

    def backend(self):
        return self._backend

    def prepare(self, request):
        match request.messages[-1].content:
            case "hang":
                time.sleep(3600)
            case "refuse badly":
                raise gateway.GatewayError("half \udfff a character")
            case "answer badly":
                request.messages.append(gateway.Message("user", "a\udfffb"))
        return request

    def submit(self, job):
        self._positions[job.id] = (job.messages[-1].content, 0)

    def step(self):
        time.sleep(self._behaviour.get("step_seconds", 0))
        events = []
        for request_id, (text, position) in list(self._positions.items()):
            last = position + 1 == len(text)
            reason = "stop" if last else None
            events.append(gateway.Delta(request_id, 0, text[position], finish_reason=reason))
            self._positions[request_id] = (text, position + 1)
            if last:
                events.append(gateway.Finished(request_id, len(text), len(text)))
                self.cancel(request_id)
        return events

    def cancel(self, request_id):
        del self._positions[request_id]

    def occupancy(self):
        return gateway.Occupancy(running=len(self._positions))
