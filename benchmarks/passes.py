"""Bare forward passes with the gateway's kernels and with its peers', taking turns in one run."""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from tabulate import tabulate

from benchmarks.pass_runners import IkRunner, LlamaRunner, Runner, Token, installed_kernels, load
from benchmarks.peer import existing_file
from build_kernels import INSTRUCTION_SETS
from gateway.cli.arguments import between
from gateway.engines.cores import usable_cores
from gateway.engines.llamacpp.header import read_header
from gateway.engines.llamacpp.kernels.binding import InstructionSet
from gateway.sessions.process import HUGE_PAGES

STREAMS, FILL_TOKENS = 8, 256
SPIN_SECONDS = 0.03  # after a pass, its threads still spin, and would slow another process
FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Pass:
    name: str
    streams: int
    tokens: int
    """Of each stream."""
    history: int = 0
    shared: int = 0
    all_logits: bool = False

    def batch(self) -> list[Token]:
        end = self.history + self.tokens
        return [
            Token(
                300 + (at * 7919 + stream * 131) % 9000,
                stream,
                at,
                self.all_logits or at == end - 1,
            )
            for stream in range(self.streams)
            for at in range(self.history, end)
        ]


def passes(history: int) -> list[Pass]:
    """In an order in which the cache only grows."""
    shared = history * 2 // 3
    return [
        Pass("1 token", 1, 1),
        Pass("4 tokens of one stream", 1, 4, all_logits=True),
        Pass("8 streams", STREAMS, 1),
        Pass("A prompt of 128", 1, 128),
        Pass(f"1 token after {history:,}", 1, 1, history),
        Pass(f"24 tokens after {history:,}", 1, 24, history),
        Pass(f"8 streams of {history:,}", STREAMS, 1, history),
        Pass(f"The same, sharing {shared:,}", STREAMS, 1, history, shared),
    ]


@dataclass(frozen=True)
class Machine:
    """What it can do in a second."""

    bytes_read: float
    byte_products: float
    float_products: float

    @classmethod
    def measure(cls, isa: InstructionSet, threads: int, folder: Path) -> "Machine":
        flags = [f"-DISA={isa.name}", *INSTRUCTION_SETS["x86_64"][isa.name]]
        program = compiled(FOLDER / "machine_limits.cpp", flags, folder)
        return cls(*map(float, subprocess.check_output([program, str(threads)]).split()))

    def least_seconds(self, gguf: Path, each: Pass) -> float:
        """For the products and then for attention: reading or multiplying, whichever is longer."""
        header, batch = read_header(gguf), each.batch()
        architecture, tensors = header.metadata["general.architecture"], header.tensors
        output = tensors.get("output.weight") or tensors["token_embd.weight"]
        outputs = sum(token.wants_logits for token in batch)
        seconds = self._product(output.size, outputs * math.prod(output.shape))
        used = header.number(f"{architecture}.expert_used_count")
        query_width = cell_bytes = 0
        for name, tensor in tensors.items():
            columns, rows, experts, _ = tensor.shape
            if name.startswith("blk.") and rows > 1:
                # Tokens may all choose the same experts, so only one token's are sure to be read.
                size = columns * rows * (used if experts > 1 else 1)
                seconds += self._product(
                    tensor.size * size / math.prod(tensor.shape), size * len(batch)
                )
            query_width += rows if name.endswith("attn_q.weight") else 0
            cell_bytes += 2 * rows if name.endswith(("attn_k.weight", "attn_v.weight")) else 0
        cells = each.shared + each.streams * (each.history - each.shared + each.tokens)
        products = 2 * query_width * sum(token.position + 1 for token in batch)
        return seconds + max(cells * cell_bytes / self.bytes_read, products / self.float_products)

    def _product(self, size: float, products: float) -> float:
        return max(size / self.bytes_read, products / self.byte_products)


def compiled(source: Path, flags: list[str], folder: Path) -> Path:
    program = folder / source.stem
    command = ["c++", "-std=c++17", "-O2", "-pthread", str(source), *flags, "-o", str(program)]
    subprocess.run(command, check=True)
    return program


def prepare(runner: Runner, each: Pass, previous: Pass) -> None:
    """Bring the cache from what the previous pass needed to what this one does."""
    for first in range(previous.history, each.history, FILL_TOKENS):
        runner.forward(Pass("", 1, min(FILL_TOKENS, each.history - first), first).batch())
    for stream in range(1, each.streams):
        if each.shared:
            runner.share(0, stream, each.shared)
        elif each.history:
            runner.duplicate(0, stream)


def timed(runner: Runner, each: Pass) -> float:
    time.sleep(SPIN_SECONDS)
    seconds = runner.forward(each.batch())
    for stream in range(each.streams):
        runner.remove(stream, each.history)
    return seconds


def compare(
    runners: dict[str, Runner], machine: Machine, gguf: Path, history: int, rounds: int
) -> str:
    rows, previous = [], Pass("", 1, 1)
    for each in passes(history):
        for runner in runners.values():
            prepare(runner, each, previous)
            timed(runner, each)
        times = [[timed(runner, each) for runner in runners.values()] for _ in range(rounds)]
        medians = [statistics.median(column) for column in zip(*times, strict=True)]
        limit = machine.least_seconds(gguf, each)
        cells = [f"{1000 * seconds:,.1f} ({limit / seconds:.0%})" for seconds in medians]
        rows.append([each.name, *cells, f"{1000 * limit:,.1f}"])
        previous = each
    return tabulate(rows, ["ms, and the limit's share", *runners, "the limit"], "github")


def main(argv: list[str] | None = None) -> None:
    available = {isa.name: isa for isa in installed_kernels().instruction_sets}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", type=existing_file)
    parser.add_argument("--isa", choices=available, default=next(iter(available)))
    parser.add_argument("--history", type=between(3, 32_768), default=1536)
    parser.add_argument("--rounds", type=between(1, 1000), default=5)
    parser.add_argument("--ik", nargs=2, type=Path, metavar=("SOURCE", "BUILD"))
    arguments = parser.parse_args(argv)
    isa, gguf, threads = available[arguments.isa], arguments.gguf, usable_cores()
    size = threads, STREAMS * (arguments.history + 256), STREAMS

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        machine = Machine.measure(isa, threads, folder)
        ours = stack.enter_context(closing(load(gguf, isa)))
        stock = stack.enter_context(closing(load(gguf, None)))
        runners: dict[str, LlamaRunner | IkRunner] = {
            f"gateway, {isa.name}": LlamaRunner(ours, isa, *size),
            "llama.cpp, a pool": LlamaRunner(stock, None, *size),
            "llama.cpp, apart": LlamaRunner(stock, None, *size, pooled=False),
        }
        if arguments.ik:
            source, build = (path.absolute() for path in arguments.ik)
            flags = [f"-I{source}/include", f"-I{source}/ggml/include", f"-L{build}/src", "-lllama"]
            program = compiled(
                FOLDER / "ik_passes.cpp", [*flags, f"-Wl,-rpath,{build}/src"], folder
            )
            runners["ik"] = IkRunner(program, gguf, *size, repacked=False)
            runners["ik, repacked"] = IkRunner(program, gguf, *size, repacked=True)
        for runner in runners.values():
            stack.callback(runner.close)
        print(
            f"{threads} threads read {machine.bytes_read / 1e9:.0f} GB a second, and make "
            f"{machine.byte_products / 1e9:.0f} billion byte products "
            f"or {machine.float_products / 1e9:.0f} billion float products.\n"
        )
        print(compare(dict(runners), machine, gguf, arguments.history, arguments.rounds))


if __name__ == "__main__":
    # glibc reads its setting for huge pages as a process starts. Every side gets the usual spin.
    environment = {"GOMP_SPINCOUNT": "300000", **HUGE_PAGES, **os.environ}
    if environment != dict(os.environ):
        os.execve(sys.executable, sys.orig_argv, environment)
    main()
