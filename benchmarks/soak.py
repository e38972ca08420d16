"""Floods, then mixed traffic with disconnects, bad input, swaps and killed workers.

It exits with 1 on a fault. In the mixed traffic, each request's schema pins its answer to a word
of its own, so another's text cannot pass for it.
"""

import argparse
import asyncio
import json
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Any

import httpx2
import psutil
from prometheus_client.parser import text_string_to_metric_families
from tqdm import tqdm

from benchmarks.floods import run_floods
from benchmarks.serving import Served, gateway, megabytes

CLIENTS = 64
HUNG_SECONDS = 180
KINDS = {"plain": 5, "stream": 6, "responses": 3, "stored": 1, "leave": 3, "bad": 2}
BAD: list[dict[str, Any]] = [
    {"n": 0},
    {"model": "absent"},
    {"messages": 1},
    {"logit_bias": {"999999999": 1}},
]


class Soak:
    def __init__(self, served: Served) -> None:
        self.served, self.chance = served, Random(0)
        self.outcomes: Counter[str] = Counter()
        self.model, self.deaths = "a", 0.0

    async def run(self, requests: int, *, chaos: bool) -> None:
        work = iter(tqdm(range(requests), leave=False, disable=None))

        async def client() -> None:
            async with httpx2.AsyncClient(
                base_url=self.served.url, timeout=None, verify=False
            ) as http:
                for number in work:
                    if chaos:
                        await self._disturb(http, number)
                    await self._one(http)

        await asyncio.gather(*(client() for _ in range(CLIENTS)))

    async def _disturb(self, http: httpx2.AsyncClient, number: int) -> None:
        if number % 250 == 125:
            self.model = "b" if self.model == "a" else "a"
        if number % 500 == 499:
            for session in (await http.get("/v1/sessions")).json()["data"]:
                with suppress(psutil.NoSuchProcess):
                    psutil.Process(session["pid"]).kill()
                    self.outcomes["workers killed"] += 1

    async def _one(self, http: httpx2.AsyncClient) -> None:
        (kind,) = self.chance.choices(list(KINDS), list(KINDS.values()))
        word = f"{self.chance.getrandbits(48):x}"
        patience = self.chance.uniform(0, 0.5) if kind == "leave" else HUNG_SECONDS
        route, body = self._request(kind, word)
        try:
            response = await asyncio.wait_for(http.post(route, json=body), patience)
            outcome = _judge(response, word) if kind != "leave" else "left"
            await asyncio.sleep(int(response.headers.get("retry-after", 0)))
        except TimeoutError:
            outcome = "left" if kind == "leave" else "FAULT: hung"
        except (httpx2.HTTPError, ValueError, LookupError) as error:
            outcome = f"FAULT: {error!r}"
        self.outcomes[outcome] += 1

    def _request(self, kind: str, word: str) -> tuple[str, dict[str, Any]]:
        messages = [{"role": "user", "content": "Say it. " * self.chance.randrange(40) + word}]
        schema = {"name": "word", "schema": {"type": "string", "pattern": f"^{word}[a-z]{{8}}$"}}
        body = {"model": self.model, "chat_template_kwargs": {"enable_thinking": False}}
        if kind == "responses":
            text = {"format": {"type": "json_schema", **schema}}
            return "/v1/responses", body | {"input": messages, "text": text}
        wanted = {"type": "json_schema", "json_schema": schema}
        extras: dict[str, dict[str, Any]] = {
            "stream": {"stream": True},
            "stored": {"store": True, "n": 2},
            "leave": {"stream": self.chance.random() < 0.5, "response_format": None},
            "bad": self.chance.choice(BAD),
        }
        own = {"messages": messages, "response_format": wanted} | extras.get(kind, {})
        return "/v1/chat/completions", body | own | {"ignore_eos": kind == "leave"}

    async def at_rest(self) -> dict[str, float]:
        """After the same calm traffic on one model, so that two readings can be compared."""
        self.model = "a"
        async with httpx2.AsyncClient(base_url=self.served.url, timeout=600) as http:
            (await http.post("/v1/models/a/load")).raise_for_status()
            await self.run(400, chaos=False)
            await asyncio.sleep(2)
            metrics = (await http.get("/metrics")).text
        samples = [s for family in text_string_to_metric_families(metrics) for s in family.samples]
        self.deaths = sum(s.value for s in samples if s.name == "gateway_worker_restarts_total")
        busy = ("in_use", "running", "waiting")
        processes = [self.served.process, *self.served.process.children()]
        return {
            "cells and sequences in use": sum(
                s.value for s in samples if s.labels.get("state") in busy
            ),
            "file descriptors": sum(process.num_fds() for process in processes),
            "processes": len(processes),
            "MB": round(sum(map(megabytes, processes))),
        }


def _judge(response: httpx2.Response, word: str) -> str:
    if response.headers["content-type"].startswith("text/event-stream"):
        *chunks, last = (
            line[6:] for line in response.text.split("\n") if line.startswith("data: ")
        )
        deltas = [json.loads(chunk)["choices"][0]["delta"] for chunk in chunks]
        answer = {} if last == "[DONE]" else json.loads(last)
        texts = ["".join(delta.get("content", "") for delta in deltas)]
    else:
        answer = response.json()
        texts = [choice["message"]["content"] for choice in answer.get("choices", [])]
        texts += [item["content"][0]["text"] for item in answer.get("output", [])]
    if error := answer.get("error"):
        sound = error.keys() == {"message", "type", "param", "code"} and error["code"]
        return f"error: {error['code']}" if sound else f"FAULT: {error}"
    own = texts and all(json.loads(text)[:-8] == word for text in texts)
    return "answered" if own else f"FAULT: {texts} for {word}"


async def soak(served: Served, requests: int) -> bool:
    traffic = Soak(served)
    await traffic.run(500, chaos=True)
    before = await traffic.at_rest()
    await traffic.run(requests, chaos=True)
    after = await traffic.at_rest()
    for outcome, count in traffic.outcomes.most_common():
        print(f"{count:6} {outcome}")
    for name in before:
        print(f"{name}: {before[name]:g} after the warm-up, {after[name]:g} at the end")
    print(f"workers that died: {traffic.deaths:g}")
    grew = after.pop("MB") > 1.1 * before.pop("MB") or any(after[k] > before[k] for k in after)
    stuck = after["cells and sequences in use"]
    crashed = traffic.deaths > traffic.outcomes["workers killed"]
    return not (
        grew or stuck or crashed or any(each.startswith("FAULT") for each in traffic.outcomes)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", type=Path, help="a tiny chat model, with Qwen's vocabulary")
    parser.add_argument("mmproj", type=Path, help="its projector")
    parser.add_argument("--requests", type=int, default=5000, help="0 runs only the floods")
    arguments = parser.parse_args()
    entry = {"source": str(arguments.gguf.absolute()), "threads": 1}
    flooded = entry | {"id": "chat", "mmproj": str(arguments.mmproj.absolute()), "context": 40_960}
    ads = {"id": "ads", "engine": "classifier", "source": "builtin:ads-multilingual"}
    with gateway([flooded, ads | {"threads": 1}], moderation={"model": "ads"}) as served:
        passed = run_floods(served)
    if arguments.requests:
        models = [{"id": name, "context": 512, **entry} for name in "ab"]
        with gateway(models, max_loaded_models=1) as served:
            passed &= asyncio.run(soak(served, arguments.requests))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
