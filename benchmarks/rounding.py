"""How far a quantised model is from its F16 weights, with the gateway's kernels and llama.cpp's."""

import argparse
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from tabulate import tabulate

from benchmarks.pass_runners import BATCH_TOKENS, LlamaRunner, Token, installed_kernels, load
from benchmarks.peer import existing_file
from gateway.cli.arguments import between
from gateway.engines.cores import usable_cores
from gateway.engines.llamacpp.retrieval.vocabulary import vocabulary_of

PASS_TOKENS = 32  # as in a busy server's steps
Floats = NDArray[np.float64]


def log_probabilities(runner: LlamaRunner, passage: list[int], pass_tokens: int) -> Floats:
    rows = []
    for first in range(0, len(passage), pass_tokens):
        part = passage[first : first + pass_tokens]
        runner.forward([Token(token, 0, first + at, True) for at, token in enumerate(part)])
        rows += [runner.logits(at) for at in range(len(part))]
    runner.remove(0, 0)
    return np.asarray(log_softmax(np.array(rows[:-1], np.float64), axis=1))


def compare(exact: Path, quantised: Path, text: str, most_passages: int) -> str:
    isa = installed_kernels().instruction_sets[0]
    sides = {"F16": (exact, None), "llama.cpp": (quantised, None), "gateway": (quantised, isa)}
    surprises: dict[str, list[float]] = {name: [] for name in sides}
    divergences: dict[str, list[float]] = {name: [] for name in sides}
    with ExitStack() as stack:
        runners = {}
        for name, (gguf, own) in sides.items():
            model = stack.enter_context(closing(load(gguf, own)))
            runner = LlamaRunner(model, own, usable_cores(), BATCH_TOKENS, 1)
            runners[name] = stack.enter_context(closing(runner))
        tokens = vocabulary_of(model).encode(text)
        for first in range(0, len(tokens) - 1, BATCH_TOKENS)[:most_passages]:
            passage = tokens[first : first + BATCH_TOKENS]
            reference = log_probabilities(runners["F16"], passage, BATCH_TOKENS)
            for name, runner in runners.items():
                found = (
                    reference if name == "F16" else log_probabilities(runner, passage, PASS_TOKENS)
                )
                surprises[name] += list(-found[np.arange(len(found)), passage[1:]])
                divergences[name] += list((np.exp(reference) * (reference - found)).sum(axis=1))

    rows = [
        [name, f"{np.exp(np.mean(surprises[name])):.4f}", f"{np.mean(divergences[name]):.5f}"]
        for name in sides
    ]
    perplexity = float(np.exp(np.mean(surprises["llama.cpp"])))
    rows.append(["difference", _difference(surprises, perplexity), _difference(divergences, 1)])
    return tabulate(rows, [f"{len(surprises['F16']):,} tokens", "perplexity", "KL divergence"])


def _difference(values: dict[str, list[float]], scale: float) -> str:
    """The mean over tokens of ours less llama.cpp's, with its standard error."""
    differences = scale * np.subtract(values["gateway"], values["llama.cpp"])
    return f"{differences.mean():+.5f} ± {differences.std() / np.sqrt(len(differences)):.5f}"


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("f16", type=existing_file)
    parser.add_argument("quantised", type=existing_file)
    parser.add_argument("text", type=existing_file)
    parser.add_argument("--passages", type=between(1, 1000), default=8, help="of 512 tokens")
    arguments = parser.parse_args(argv)
    print(
        compare(arguments.f16, arguments.quantised, arguments.text.read_text(), arguments.passages)
    )


if __name__ == "__main__":
    main()
