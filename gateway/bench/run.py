"""Runs workloads against servers."""

import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack
from itertools import product
from random import Random

from tqdm import tqdm

from gateway.bench.client import Client, Trace, connect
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
    traces: dict[str, list[list[list[Trace]]]] = {name: [[] for _ in urls] for name in workloads}
    async with AsyncExitStack() as stack:
        clients = [await stack.enter_async_context(connect(url, model, api_key)) for url in urls]
        await warm_up(clients, workloads)
        for number, name in tqdm(list(product(range(rounds), traces)), leave=False, disable=None):
            async for index, played in play_round(clients, name, number):
                traces[name][index].append(played)
    return [
        summarise(name, url, each, first=by_server[0])
        for name, by_server in traces.items()
        for url, each in zip(urls, by_server, strict=True)
    ]


async def warm_up(clients: Sequence[Client], workloads: list[str]) -> None:
    for client in clients:
        await client.warm_up(grammar=any(name.startswith("schema") for name in workloads))


async def play_round(
    clients: Sequence[Client], workload: str, number: int
) -> AsyncIterator[tuple[int, list[Trace]]]:
    """Send the same requests to each server, alternating the order so that noise hits all alike."""
    seed, order = secrets.randbits(64), list(enumerate(clients))
    if number % 2:
        order.reverse()
    for index, client in order:
        yield index, await WORKLOADS[workload].run(client, Random(seed))
