"""Runs workloads against servers."""

import secrets
from contextlib import AsyncExitStack
from itertools import product
from random import Random

from tqdm import tqdm

from gateway.bench.client import Trace, connect
from gateway.bench.prompts import record
from gateway.bench.report import Result, summarise
from gateway.bench.workloads import WORKLOADS


async def run_benchmark(
    urls: list[str],
    workloads: list[str],
    *,
    rounds: int,
    model: str | None = None,
    api_key: str | None = None,
) -> list[Result]:
    """Servers take turns on the same requests, so a busy moment touches all of them alike."""
    traces: dict[str, list[list[list[Trace]]]] = {name: [[] for _ in urls] for name in workloads}
    async with AsyncExitStack() as stack:
        clients = [await stack.enter_async_context(connect(url, model, api_key)) for url in urls]
        for client in clients:
            warm_up = record(Random(), free_text=True) | {"max_tokens": 4}
            if not any(name.startswith("schema") for name in workloads):
                del warm_up["response_format"]
            await client.ask(warm_up)
        for number, name in tqdm(list(product(range(rounds), traces)), leave=False, disable=None):
            seed, turns = secrets.randbits(64), list(zip(clients, traces[name], strict=True))
            for client, results in reversed(turns) if number % 2 else turns:
                results.append(await WORKLOADS[name].run(client, Random(seed)))
    return [
        summarise(name, url, each, first=by_server[0])
        for name, by_server in traces.items()
        for url, each in zip(urls, by_server, strict=True)
    ]
