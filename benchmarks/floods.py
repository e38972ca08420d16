"""One end user's floods, each within the stated limits, and what another waits beside them."""

import asyncio
import base64
import io
import json
import multiprocessing
import resource
import statistics
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.queues import Queue
from multiprocessing.synchronize import Event
from random import Random
from typing import Any
from urllib.parse import urlsplit

import httpx2
import PIL.Image
import psutil
from tabulate import tabulate

from benchmarks.serving import Served, megabytes
from gateway.bench.prompts import handbook

CHAT = "/v1/chat/completions"
SECONDS = 8
MOST_MEGABYTES = 2000  # of all the server's processes, on a tiny model

Body = dict[str, Any]


def chat(content: Any, **fields: Any) -> Body:
    return {"messages": [{"role": "user", "content": content}], "max_tokens": 1} | fields


def picture(side: int, shade: int) -> Body:
    file = io.BytesIO()
    PIL.Image.new("RGB", (side, side), (shade % 256, shade // 256, 0)).save(file, "PNG")
    url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _moderations(number: int) -> Body:
    return {"input": [handbook(Random(f"{number} {n}"), 400)[:20_000] for n in range(128)]}


def _calls(_: int) -> Body:
    calls = [{"function": {"name": "f"}}] * 1024
    return {"messages": [{"role": "assistant", "tool_calls": calls}] * 640}


def _nested_tools(_: int) -> Body:
    return {
        "input": "Hi",
        "tools": [{"type": "namespace", "name": "n", "tools": [{"name": "f"}] * 512}] * 512,
    }


def _pattern(number: int) -> Body:
    schema = {"type": "string", "pattern": f"^a{{{10**6 + number}}}$"}
    return chat("Hi", response_format={"type": "json_schema", "json_schema": {"schema": schema}})


@dataclass(frozen=True)
class Flood:
    body: Callable[[int], Body]
    clients: int = 4
    bodies: int = 4
    route: str = CHAT
    sent_share: float = 1
    """Of each request's bytes. The client then stalls."""
    other: Callable[[int], Body] = field(default=lambda number: chat(f"Hello {number}"))


ENDLESS = {"max_tokens": None, "ignore_eos": True, "stream": True}
FLOODS = {
    "8 endless choices": Flood(lambda _: chat("Hi", n=8, **ENDLESS)),
    "long prompts": Flood(lambda n: chat(handbook(Random(n), 132)), bodies=400),
    "moderations of 128 × 20,000": Flood(_moderations, 6, 12, "/v1/moderations"),
    "text that NFKC expands": Flood(
        lambda n: {"texts": [f"{n} {i}" + "\ufdfa" * 19_990 for i in range(128)]}, route="/predict"
    ),
    "16 PNGs of 49 megapixels": Flood(
        lambda n: chat([picture(7000, 16 * n + shade) for shade in range(16)]),
        clients=2,
        bodies=1,
        other=lambda number: chat([picture(64, number)]),
    ),
    "stalled 64 MB uploads": Flood(
        lambda _: chat("Hi", padding="a" * 64 * 2**20),
        bodies=1,
        sent_share=0.99,
        other=lambda number: chat(f"Hello {number}", padding="a" * 1_200_000),
    ),
    "187,000 markers": Flood(lambda _: {"prompt": "<think>" * 187_000}, route="/v1/completions"),
    "640 × 1,024 calls": Flood(_calls, bodies=1),
    "512 × 512 tools": Flood(_nested_tools, bodies=1, route="/v1/responses"),
    "streams with 70 MB bodies": Flood(
        lambda _: chat("Hi", padding="a" * 70 * 10**6, **ENDLESS), 20, 1
    ),
    "schemas with huge patterns": Flood(_pattern, bodies=200),
    "128 × 20 logprobs": Flood(
        lambda _: chat("Hi", n=128, max_tokens=64, logprobs=True, top_logprobs=20)
    ),
    "1,030 silent connections": Flood(lambda _: {}, clients=1030, sent_share=0),
}


async def _send(url: str, flood: Flood, started: Event, stop: Event) -> Counter[str]:
    """Over bare sockets, so that the flood's own client leaves the cores to the server."""
    address, statuses = urlsplit(url), Counter[str]()
    requests = []
    for number in range(flood.bodies):
        body = json.dumps(flood.body(number) | {"user": "flood"}, ensure_ascii=False).encode()
        head = f"POST {flood.route} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n"
        whole = f"{head}content-length: {len(body)}\r\n\r\n".encode() + body
        requests.append(memoryview(whole)[: int(flood.sent_share * len(whole))])

    async def client(first: int) -> None:
        for number in range(first, first + 10_000 * flood.clients, flood.clients):
            reader, writer = await asyncio.open_connection(address.hostname, address.port)
            with suppress(ConnectionError):
                request = requests[number % len(requests)]
                for start in range(0, len(request), 2**18):
                    writer.write(request[start : start + 2**18])
                    await writer.drain()
                statuses[(await reader.readline())[9:12].decode() or "closed"] += 1
                while await reader.read(2**18):
                    pass
            writer.close()
            await asyncio.sleep(0.05)

    clients = [asyncio.create_task(client(number)) for number in range(flood.clients)]
    started.set()
    await asyncio.to_thread(stop.wait, 20 * SECONDS)
    for task in clients:
        task.cancel()
    return statuses


def _flood(
    url: str, name: str, started: Event, stop: Event, results: "Queue[Counter[str]]"
) -> None:
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    results.put(asyncio.run(_send(url, FLOODS[name], started, stop)))


def _waits(served: Served, flood: Flood, first: int, seconds: float) -> tuple[list[float], float]:
    """Each answer's seconds, which for one token is its wait; and the most memory seen."""
    waits: list[float] = []
    memory, end = 0.0, time.monotonic() + seconds
    with httpx2.Client(base_url=served.url, timeout=120) as http:
        while time.monotonic() < end:
            body = flood.other(first + len(waits)) | {"user": "other"}
            began = time.perf_counter()
            answered = http.post(CHAT, json=body).is_success
            waits.append(time.perf_counter() - began if answered else float("inf"))
            with suppress(psutil.NoSuchProcess):
                memory = max(
                    memory, sum(map(megabytes, [served.process, *served.process.children()]))
                )
            time.sleep(0.1)
    return waits, memory


def run_floods(served: Served) -> bool:
    """Whether every wait was within 10 times the quiet one plus a second, with memory in bound."""
    processes = multiprocessing.get_context("spawn")
    rows, passed = [], True
    _waits(served, FLOODS["long prompts"], 0, 1)
    workers = {worker.pid for worker in served.process.children()}
    for name, flood in FLOODS.items():
        quiet = statistics.median(_waits(served, flood, 1000, 1.5)[0])
        started, stop, results = processes.Event(), processes.Event(), processes.Queue()
        process = processes.Process(target=_flood, args=(served.url, name, started, stop, results))
        process.start()
        started.wait(120)
        waits, memory = _waits(served, flood, 2000, SECONDS)
        stop.set()
        statuses = dict(results.get(timeout=120))
        process.join()
        held = max(waits) <= 10 * quiet + 1 and memory <= MOST_MEGABYTES
        passed &= held
        times = [1000 * each for each in (quiet, statistics.median(waits), max(waits))]
        rows.append([name, *times, memory, "yes" if held else "NO", statuses])
        time.sleep(1)
    headers = ["flood", "quiet ms", "median ms", "worst ms", "MB", "held", "the flood got"]
    print(tabulate(rows, headers, floatfmt=".0f"))
    died = len(workers - {worker.pid for worker in served.process.children()})
    print(f"workers that died: {died}")
    return passed and not died
