"""What is measured on a model as it loads. Slot 0 is used, and left empty."""

import time
from itertools import accumulate

from gateway.decoding.drafter import StepCosts
from gateway.engines.llamacpp.context import LlamaContext
from gateway.scheduling.plan import Span, Truncate

SIZES = [1, 2, 4, 8, 16, 32]
ROUNDS, SECONDS = 4, 1.0  # a large model gets a single round


def step_costs(context: LlamaContext) -> StepCosts:
    def seconds(size: int) -> float:
        started = time.perf_counter()
        context.forward([Span(0, list(range(size)), outputs=size)])
        context.edit(Truncate(0, 0))
        return time.perf_counter() - started

    seconds(1)  # pages the weights in
    rounds: list[list[float]] = []
    while len(rounds) < ROUNDS and sum(map(sum, rounds)) < SECONDS:
        rounds.append([seconds(size) for size in SIZES])
    least = [min(times) for times in zip(*rounds, strict=True)]
    return StepCosts(SIZES, list(accumulate(least, max)))
