"""A trained classifier under 100 clients, beside a baseline; and what builtin:ads adds."""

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
from gateway.bench.client import Client
from gateway.config.settings import DEFAULT_THRESHOLD
from gateway.engines.classifier.folder import ClassifierFolder
from gateway.engines.classifier.text import WINDOW
from gateway.moderation.dataset import Example, read_examples

CLIENTS = 100


async def load(url: str, model: str, examples: list[Example]) -> tuple[float, list[float]]:
    """Seconds, and each text's score."""
    scores = [0.0] * len(examples)
    work = iter(enumerate(examples))

    async def send(client: httpx2.AsyncClient) -> None:
        async with client:
            for index, example in work:
                body = {"model": model, "texts": [example.text]}
                response = (await client.post("/predict", json=body)).raise_for_status()
                scores[index] = response.json()["results"][0]["probs"][0]

    # One each, because a shared pool of this size would cost more than the n-grams do.
    clients = [httpx2.AsyncClient(base_url=url, timeout=600, verify=False) for _ in range(CLIENTS)]
    started = time.perf_counter()
    await asyncio.gather(*map(send, clients))
    return time.perf_counter() - started, scores


def throughput(folder: Path, examples: list[Example]) -> None:
    entry: dict[str, Any] = {"engine": "classifier", "source": str(folder)}
    models = [{"id": "encoder", "stages": ["encoder"], **entry}, {"id": "both", **entry}]
    short = [example for example in examples if len(example.text.encode()) <= WINDOW]
    rows = []
    with (
        gateway(models) as ours,
        running([sys.executable, "-m", "benchmarks.moderation_baseline", str(folder)]) as theirs,
    ):
        for name, texts in (("all", examples), ("one window", short)):
            speeds = []
            for url, model in ((theirs.url, "baseline"), (ours.url, "encoder"), (ours.url, "both")):
                httpx2.post(f"{ours.url}/v1/models/{model}/unload")  # forgets the cached scores
                asyncio.run(load(url, model, [Example("Warm up.", False, folder, 0)]))
                seconds, scores = asyncio.run(load(url, model, texts))
                speeds.append(len(texts) / seconds)
                pairs = list(zip(scores, texts, strict=True))
                accuracy = statistics.mean((p >= 0.5) == each.is_ad for p, each in pairs)
                wronged = statistics.mean(p >= DEFAULT_THRESHOLD for p, e in pairs if not e.is_ad)
                rows.append(
                    [name, len(texts), model, speeds[-1], speeds[-1] / speeds[0], accuracy, wronged]
                )
        headers = ["texts", "count", "server", "texts/s", "ratio", "accuracy", "wrongly flagged"]
        print(tabulate(rows, headers, floatfmt=".3f"))
        for session in httpx2.get(f"{ours.url}/v1/sessions").json()["data"]:
            print(f"worker {session['model']}: {megabytes(psutil.Process(session['pid'])):.0f} MB")
        print(f"baseline: {megabytes(theirs.process):.0f} MB")


async def added_latency(chat_model: str, examples: list[Example]) -> None:
    models = [
        {"id": "chat", "source": chat_model},
        {"id": "ads", "engine": "classifier", "source": "builtin:ads"},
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
        print(
            f"median time to first token: {without:.2f} ms, with builtin:ads {with_filter:.2f} ms"
        )
        worker = httpx2.get(f"{scoring.url}/v1/sessions").json()["data"][0]["pid"]
        print(f"builtin:ads worker: {megabytes(psutil.Process(worker)):.0f} MB")
        print(f"ready after: {scoring.ready_seconds:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what `gateway moderation train` wrote")
    parser.add_argument("files", nargs="+", type=Path, help="its data; held-out rows are used")
    parser.add_argument("--chat-model", type=Path, required=True, help="a GGUF")
    arguments = parser.parse_args()
    manifest = ClassifierFolder.read(arguments.folder).manifest
    assert manifest
    unique = {each.text: each for file in arguments.files for each in read_examples(file)}
    examples = [example for example in unique.values() if example.lot < manifest.held_out]
    random.Random(0).shuffle(examples)
    throughput(arguments.folder.absolute(), examples)
    asyncio.run(added_latency(str(arguments.chat_model.absolute()), examples))


if __name__ == "__main__":
    main()
