"""The gateway beside llama-server: the same GGUF, threads and KV size, taking turns in one run."""

import argparse
import asyncio
import time
from pathlib import Path
from random import Random

from tabulate import tabulate

from benchmarks.peer_servers import Contender, Files, contenders
from benchmarks.peer_settings import IK_SETTINGS, SETTINGS, SETUPS
from gateway.bench.client import Trace
from gateway.bench.prompts import handbook, question
from gateway.bench.report import Spread, summarise
from gateway.bench.run import play_round, warm_up
from gateway.bench.workloads import DEFAULT_WORKLOADS, WORKLOADS
from gateway.cli.arguments import between

Rounds = list[list[Trace]]


async def compare(files: Files, name: str, settings: list[str], rounds: int) -> None:
    print(f"== {name}", flush=True)
    started = time.perf_counter()
    workload = "solo" if name == "full-cache" else name
    async with contenders(files, name, settings) as servers:
        await warm_up(servers, [workload])
        warm_megabytes = [server.served.megabytes() for server in servers]
        if name == "full-cache":
            await fill_caches(servers)
        played = await play(servers, workload, rounds)
        rows = [
            row(workload, server, each, ours=played[0], warm_megabytes=warm)
            for server, each, warm in zip(servers, played, warm_megabytes, strict=True)
        ]
    print(tabulate(rows, "keys", floatfmt=".1f", missingval="-"))
    print(f"{name} took {time.perf_counter() - started:.0f} s", end="\n\n", flush=True)


async def fill_caches(servers: list[Contender]) -> None:
    for server in servers:
        for _ in range(30):
            await server.ask(question(Random(), handbook(Random(), rules=36), 1))


async def play(servers: list[Contender], workload: str, rounds: int) -> list[Rounds]:
    """Each figure is printed at once, so a run that is cut short still tells something."""
    played: list[Rounds] = [[] for _ in servers]
    for number in range(rounds):
        async for index, traces in play_round(servers, workload, number):
            played[index].append(traces)
            figure = f"{WORKLOADS[workload].figure(traces):.2f} {WORKLOADS[workload].unit}"
            print(f"round {number + 1}, {servers[index].name}: {figure}", flush=True)
    return played


def speedup(workload: str, *, ours: Rounds, theirs: Rounds) -> Spread | None:
    """Above 1 where the gateway is quicker, whether the figure is a rate or a wait."""
    figure = WORKLOADS[workload].figure
    above, below = (theirs, ours) if WORKLOADS[workload].is_a_wait else (ours, theirs)
    ratios = [figure(a) / figure(b) for a, b in zip(above, below, strict=True) if figure(b)]
    return Spread.of(ratios) if ratios and theirs is not ours else None


def row(
    workload: str, server: Contender, rounds: Rounds, *, ours: Rounds, warm_megabytes: float
) -> dict[str, object]:
    result = summarise(workload, server.url, rounds, first=ours)
    megabytes = server.served.megabytes()
    return {
        "server": server.name,
        result.unit: result.figure,
        "gateway's speed\nover this": speedup(workload, ours=ours, theirs=rounds),
        "first token\nmedian ms": result.time_to_first_token_ms.median,
        "\np95 ms": result.time_to_first_token_ms.p95,
        "prompt\nmean tokens": round(result.prompt_tokens / result.requests),
        "\ncached %": result.cached_percent,
        "resident\nMB": round(megabytes),
        "\ngrowth MB": round(megabytes - warm_megabytes),
    }


def existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return Path(text).absolute()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_server", type=existing_file)
    parser.add_argument("gguf", type=existing_file)
    parser.add_argument("--workload", action="append", choices=SETUPS)
    parser.add_argument("--rounds", type=between(1, 1000), default=5)
    parser.add_argument(
        "--setting",
        action="append",
        choices=SETTINGS | IK_SETTINGS,
        help="default: all that suit the workload",
    )
    parser.add_argument("--template", type=existing_file, help="a chat template for follow-up")
    parser.add_argument("--draft-model", type=existing_file, help="a smaller GGUF for assist")
    parser.add_argument("--ik", type=existing_file, help="ik_llama.cpp's server, to run as well")
    arguments = parser.parse_args(argv)
    companions = arguments.template, arguments.draft_model, arguments.ik
    files = Files(arguments.llama_server, arguments.gguf, *companions)

    plan = {}
    for name in arguments.workload or [*DEFAULT_WORKLOADS, "full-cache"]:
        suitable = ["defaults", *SETUPS[name].settings, *(IK_SETTINGS if arguments.ik else ())]
        plan[name] = [each for each in suitable if each in (arguments.setting or suitable)]
        if not plan[name]:
            parser.error(f"{name} needs one of these settings: {', '.join(suitable)}")
    if "assist" in plan and not files.draft_model:
        parser.error("assist needs --draft-model")
    for name, settings in plan.items():
        asyncio.run(compare(files, name, settings, arguments.rounds))


if __name__ == "__main__":
    main()
