"""What serving costs: HTTP streams beside a bare greedy loop, both on llama.cpp's kernels."""

import argparse
import asyncio
import statistics
import time

from benchmarks.serving import gateway, megabytes
from gateway.bench.run import run_benchmark
from gateway.config.file import single_model_config
from gateway.engines.cores import usable_cores
from gateway.engines.llamacpp.context import ContextSize, LlamaContext
from gateway.engines.llamacpp.devices import backend_order, choose_devices, registered_devices
from gateway.engines.llamacpp.model import LlamaModel
from gateway.runtime.runner import Span, Truncate
from gateway.weights.prepare import prepare_gguf

PROMPT_TOKENS, ANSWER_TOKENS = 48, 96  # as in the solo workload


def bare_tokens_per_second(context: LlamaContext) -> float:
    context.edit(Truncate(0, 0))
    tokens = list(range(100, 100 + PROMPT_TOKENS))
    started = time.perf_counter()
    for _ in range(ANSWER_TOKENS):
        [[logits]] = context.forward([Span(0, tokens, outputs=1)])
        tokens = [int(logits.argmax())]
    return ANSWER_TOKENS / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a path or hf:OWNER/REPO[/FILE]")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()

    entry = single_model_config(arguments.source).entry(None)
    devices = registered_devices()
    path = prepare_gguf(entry, lambda _: None)
    model = LlamaModel(
        path, choose_devices(devices, backend_order(devices)[0]), None, lambda _: None
    )
    size = ContextSize(cells=512, slots=1, batch_tokens=256, outputs=1)
    context = LlamaContext(model, size, usable_cores())
    bare_tokens_per_second(context)

    rounds = []
    with gateway([{"id": "model", "source": str(path), "cpu_kernels": False}]) as served:
        for _ in range(arguments.rounds):
            bare = bare_tokens_per_second(context)
            run = run_benchmark([served.url], ["solo", "crowd"], rounds=1)
            solo, crowd = (result.tokens_per_second for result in asyncio.run(run))
            rounds.append(
                {
                    "bare loop, tokens/s": bare,
                    "one stream, tokens/s": solo,
                    "eight streams, tokens/s": crowd,
                    "one stream / bare loop": solo / bare,
                    "overhead, ms a token": 1000 / solo - 1000 / bare,
                    "eight streams / one": crowd / solo,
                }
            )
        for name in rounds[0]:
            values = [figures[name] for figures in rounds]
            print(
                f"{name}: {statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"
            )
        print(f"HTTP process: {megabytes(served.process):.0f} MB")
        print(f"ready after: {served.ready_seconds:.2f} s")


if __name__ == "__main__":
    main()
