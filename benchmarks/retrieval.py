"""Texts a second through /v1/embeddings and /v1/rerank, beside llama-server on the same GGUF.

Each round gives every server the same new texts, in a shuffled order of servers. The gateway runs
at its defaults. It is compared with whichever of the peer's settings was best for that workload.
"""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import httpx2

from benchmarks.serving import Served, gateway, running
from gateway import ModelEntry
from gateway.bench.prompts import TOPICS, WORDS
from gateway.bench.report import Spread
from gateway.engines.cores import usable_cores
from gateway.weights.prepare import prepare_gguf

MODELS = {
    "embeddings": "hf:sentence-transformers/all-MiniLM-L6-v2",
    "rerank": "hf:cross-encoder/ms-marco-MiniLM-L6-v2",
}
PEER_SETTINGS = {
    "defaults": "",
    "1 slot": "-np 1 -c 512",
    "8 slots": "-np 8 -c 4096 -b 512 -ub 512",
    "32 slots": "-np 32 -c 16384 -b 2048 -ub 2048",
}
VOCABULARY = WORDS + " ".join(TOPICS).split()


@dataclass(frozen=True)
class Workload:
    route: str
    clients: int
    requests: int
    texts: int
    """In a request."""
    words: int
    """In a text, on average."""

    def bodies(self, chance: Random) -> list[dict[str, Any]]:
        def text(words: int) -> str:
            length = chance.randint(words // 2, words * 3 // 2)
            return " ".join(chance.choices(VOCABULARY, k=length))

        lists = ([text(self.words) for _ in range(self.texts)] for _ in range(self.requests))
        if self.route == "rerank":
            return [{"query": text(8), "documents": texts} for texts in lists]
        return [{"input": texts} for texts in lists]


WORKLOADS = {
    "sentences": Workload("embeddings", clients=1, requests=2, texts=64, words=14),
    "passages": Workload("embeddings", clients=1, requests=1, texts=32, words=110),
    "queries": Workload("embeddings", clients=16, requests=128, texts=1, words=10),
    "lone queries": Workload("embeddings", clients=1, requests=64, texts=1, words=10),
    "rerank": Workload("rerank", clients=1, requests=2, texts=24, words=60),
    "lone rerank": Workload("rerank", clients=1, requests=64, texts=1, words=20),
    "rerank crowd": Workload("rerank", clients=8, requests=8, texts=8, words=40),
}


def start_servers(
    stack: ExitStack, llama_server: Path, route: str, source: str
) -> dict[str, Served]:
    gguf = str(prepare_gguf(ModelEntry(id=route, source=source), lambda _: None))
    command = [str(llama_server), "-m", gguf, "-t", str(usable_cores()), f"--{route}"]
    servers = {"gateway": stack.enter_context(gateway([{"id": route, "source": gguf}]))}
    for name, flags in PEER_SETTINGS.items():
        servers[name] = stack.enter_context(running(command + flags.split()))
    return servers


def seconds_for(served: Served, workload: Workload, bodies: list[dict[str, Any]]) -> float:
    with (
        httpx2.Client(base_url=served.url, timeout=600) as client,
        ThreadPoolExecutor(workload.clients) as clients,
    ):

        def post(body: dict[str, Any]) -> None:
            client.post(f"/v1/{workload.route}", json=body).raise_for_status()

        started = time.perf_counter()
        list(clients.map(post, bodies))
        return time.perf_counter() - started


def compare(servers: dict[str, Served], workload: Workload, rounds: int) -> str:
    chance = Random()
    rates: dict[str, list[float]] = {name: [] for name in servers}
    for served in servers.values():
        seconds_for(served, workload, workload.bodies(chance)[:1])  # it loads the model
    for _ in range(rounds):
        bodies = workload.bodies(chance)
        for name in chance.sample(list(servers), len(servers)):
            seconds = seconds_for(servers[name], workload, bodies)
            rates[name].append(workload.requests * workload.texts / seconds)
    ours = rates.pop("gateway")
    best = max(rates, key=lambda name: statistics.median(rates[name]))
    ratios = [own / theirs for own, theirs in zip(ours, rates[best], strict=True)]
    return (
        f"gateway {Spread.of(ours)} texts/s, llama-server ({best}) {Spread.of(rates[best])}, "
        f"ratio {Spread.of(ratios)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_server", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    for route, source in MODELS.items():
        parser.add_argument(f"--{route}", default=source, help="the model's source")
    arguments = parser.parse_args()
    for route in MODELS:
        if names := [name for name in arguments.workloads if WORKLOADS[name].route == route]:
            with ExitStack() as stack:
                source = getattr(arguments, route)
                servers = start_servers(stack, arguments.llama_server, route, source)
                for name in names:
                    figures = compare(servers, WORKLOADS[name], arguments.rounds)
                    print(f"{name}: {figures}", flush=True)


if __name__ == "__main__":
    main()
