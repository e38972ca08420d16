"""The gateway beside llama-server: the same GGUF, threads and KV size, taking turns in one run."""

import argparse
import asyncio
from contextlib import ExitStack
from pathlib import Path
from random import Random

import psutil

from benchmarks.serving import Served, gateway, megabytes, running
from gateway.bench.client import connect
from gateway.bench.prompts import handbook, question
from gateway.bench.report import table
from gateway.bench.run import run_benchmark
from gateway.bench.workloads import WORKLOADS
from gateway.engines.cores import usable_cores

KV_TOKENS = 16_384
EIGHT_SLOTS = ["--parallel", "8", "--kv-unified"]
DRAFTS = ["--spec-type", "ngram-simple"]
EAGER = [*DRAFTS, "--spec-ngram-simple-size-n", "4", "--spec-ngram-simple-size-m", "15"]
# The settings that are worth trying on each workload. The best one's ratio is the result.
PEERS = {
    "defaults": ([], list(WORKLOADS)),
    "8 slots": (EIGHT_SLOTS, ["crowd", "shared", "chat", "behind"]),
    "small batches": (["--batch-size", "128", "--ubatch-size", "128"], ["behind"]),
    "8 slots apart": (["--parallel", "8"], ["crowd", "chat"]),
    "1 slot": (["--parallel", "1"], ["solo", "shared"]),
    "drafts": (DRAFTS, ["schema", "schema-text", "edit", "rewrite"]),
    "eager drafts": (EAGER, ["schema", "edit", "rewrite"]),
}


async def fill_cache(url: str) -> None:
    async with connect(url, None, None) as client:
        for _ in range(30):
            await client.ask(question(Random(), handbook(Random(), rules=36), 1))


def compare(servers: dict[str, Served], workload: str, rounds: int) -> None:
    urls = [served.url for served in servers.values()]
    text = table(asyncio.run(run_benchmark(urls, [workload], rounds=rounds)))
    for name, served in servers.items():
        text = text.replace(served.url, name.ljust(len(served.url)))
    print(text, end="\n\n", flush=True)


def memory(served: Served) -> float:
    processes: list[psutil.Process] = [served.process, *served.process.children(recursive=True)]
    return sum(map(megabytes, processes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_server", type=Path)
    parser.add_argument("gguf", type=Path)
    parser.add_argument("--workload", action="append", choices=[*WORKLOADS, "full-cache"])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    gguf, threads = str(arguments.gguf.absolute()), usable_cores()
    command = [str(arguments.llama_server), "-m", gguf, "-t", str(threads), "-c", str(KV_TOKENS)]
    entry = {"id": "model", "source": gguf, "threads": threads, "kv_tokens": KV_TOKENS}

    for workload in arguments.workload or [*WORKLOADS, "full-cache"]:
        with ExitStack() as stack:
            servers = {"gateway": stack.enter_context(gateway([entry]))}
            for name, (flags, workloads) in PEERS.items():
                if workload in workloads or name == "defaults":
                    servers[name] = stack.enter_context(running(command + flags))
            if workload != "full-cache":
                compare(servers, workload, arguments.rounds)
                continue
            for served in servers.values():
                asyncio.run(fill_cache(served.url))
            print("With the cache full of other conversations:")
            compare(servers, "solo", arguments.rounds)
            for name, served in servers.items():
                print(f"{name}: {memory(served):.0f} MB")


if __name__ == "__main__":
    main()
