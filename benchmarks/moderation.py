"""The ad filters under 100 clients, beside a baseline; and what the shipped one adds to a chat."""

import argparse
import asyncio
import random
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import httpx2
import psutil
from tabulate import tabulate

from benchmarks.serving import gateway, megabytes, running
from filters.build import HELD_OUT
from filters.corpus import read_corpus
from gateway.bench.client import Client
from gateway.engines.classifier.folder import BUILTINS
from gateway.engines.classifier.traits import BUILTIN_MULTILINGUAL
from gateway.moderation.dataset import Example

CLIENTS, TEXTS = 100, 1000


async def load(url: str, model: str, examples: list[Example]) -> float:
    """The seconds that it takes to score them, one a request."""
    work = iter(examples)

    async def send(client: httpx2.AsyncClient) -> None:
        async with client:
            for example in work:
                body = {"model": model, "texts": [example.text]}
                (await client.post("/predict", json=body)).raise_for_status()

    # One each, because a shared pool of this size would cost more than the n-grams do.
    clients = [httpx2.AsyncClient(base_url=url, timeout=600, verify=False) for _ in range(CLIENTS)]
    started = time.perf_counter()
    await asyncio.gather(*map(send, clients))
    return time.perf_counter() - started


def throughput(checkpoint: Path, examples: list[Example]) -> None:
    sources = {"same weights": str(checkpoint)} | {name: name for name in BUILTINS}
    models = [{"id": name, "engine": "classifier", "source": sources[name]} for name in sources]
    baseline = [sys.executable, "-m", "benchmarks.moderation_baseline", str(checkpoint)]
    rows: list[list[Any]] = []
    with gateway(models) as ours, running(baseline) as theirs:
        for url, model in [(theirs.url, "baseline"), *((ours.url, name) for name in sources)]:
            asyncio.run(load(url, model, [Example("Warm up.", False, "", 0)]))
            speed = len(examples) / asyncio.run(load(url, model, examples))
            sessions = httpx2.get(f"{ours.url}/v1/sessions").json()["data"]
            process = psutil.Process(sessions[-1]["pid"]) if rows else theirs.process
            rows.append([model, speed, speed / (rows[0][1] if rows else speed), megabytes(process)])
    print(f"{len(examples)} texts")
    print(tabulate(rows, ["classifier", "texts/s", "ratio", "MB"], floatfmt=".1f"))


async def added_latency(chat_model: str, examples: list[Example]) -> None:
    models = [
        {"id": "chat", "source": chat_model},
        {"id": "ads", "engine": "classifier", "source": BUILTIN_MULTILINGUAL},
    ]
    with gateway(models) as plain, gateway(models, moderation={"model": "ads"}) as scoring:
        clients = [
            Client(each.url, "chat", httpx2.AsyncClient(base_url=f"{each.url}/v1", timeout=600))
            for each in (plain, scoring)
        ]
        waits: dict[Client, list[float]] = {client: [] for client in clients}
        for example in examples[:200]:
            request = {"messages": [{"role": "user", "content": example.text}], "max_tokens": 1}
            for client in random.sample(clients, 2):
                trace = await client.ask(request)
                waits[client].append(1000 * (trace.ended - trace.sent))
        without, with_filter = map(statistics.median, waits.values())
        print(f"median time to first token: {without:.2f} ms, with the filter {with_filter:.2f} ms")
        print(f"ready after: {scoring.ready_seconds:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a classifier on ModernBERT-base")
    parser.add_argument("public", type=Path, help="the folder that the built-ins are made from")
    parser.add_argument("--chat-model", type=Path, required=True, help="a GGUF")
    arguments = parser.parse_args()
    corpus = read_corpus(arguments.public)
    held = {row.example.text: row.example for row in corpus if row.example.lot < HELD_OUT}
    examples = random.Random(0).sample(list(held.values()), TEXTS)
    throughput(arguments.checkpoint.absolute(), examples)
    asyncio.run(added_latency(str(arguments.chat_model.absolute()), examples))


if __name__ == "__main__":
    main()
