"""What is measured on a model as it loads. Slot 0 is used, and left empty."""

import math
import re
import time
from collections.abc import Callable
from dataclasses import replace

import llama_cpp

from gateway.engines.llamacpp.context import LlamaContext
from gateway.engines.llamacpp.header import read_header
from gateway.engines.llamacpp.model import EXPERTS, LlamaModel
from gateway.runtime.drafts.budget import StepCosts
from gateway.runtime.runner import Span, Truncate

SMALL_SIZES = [1, 2, 3, 4, 6, 8]  # kernels differ among these, so each is measured
ROUNDS, SECONDS = 4, 1.0  # a large model gets the two rounds that warm and measure it
SLOW_STEP = 0.1  # seconds
PROPORTIONAL = 1.4  # once twice the tokens cost this much more, the rest is a straight line
ATTENTION_SLOWDOWN = 4  # it multiplies floats, which is this much slower than quantised weights


def step_costs(context: LlamaContext, largest: int, *, all_logits: bool = True) -> StepCosts:
    """Time steps of up to `largest` tokens, with logits for every token or only for the last."""

    def seconds(size: int) -> float:
        started = time.perf_counter()
        context.forward([Span(0, list(range(size)), outputs=size if all_logits else 1)])
        context.edit(Truncate(0, 0))
        return time.perf_counter() - started

    return measure(seconds, largest)


def with_attention(costs: StepCosts, model: LlamaModel) -> StepCosts:
    """Estimate attention's cost from a token's, since filling a long context would be slow."""
    largest = costs.sizes[-1]
    seconds_a_token = (costs.of(largest) - costs.of(1)) / max(largest - 1, 1)
    share = _multiplications_a_cell(model) / _weights_a_token(model)
    return replace(costs, attention=ATTENTION_SLOWDOWN * share * seconds_a_token)


def _multiplications_a_cell(model: LlamaModel) -> float:
    """Count attention's multiplications for one cell in all layers, or 0 if they are unknown."""
    interval = model.setting("full_attention_interval") if model.is_recurrent else 1
    if model.window or not interval:
        return 0
    heads: int = llama_cpp.llama_model_n_head(model.handle)
    width = heads * model.setting("attention.key_length") or model.setting("embedding_length")
    return 2 * width * (model.layers - 1) / interval


def _weights_a_token(model: LlamaModel) -> float:
    """Count the weights that one token uses. In a mixture, that is only some of the experts."""
    weights: int = llama_cpp.llama_model_n_params(model.handle)
    if not (count := model.setting("expert_count")):
        return weights
    tensors = read_header(model.path).tensors
    experts = sum(
        math.prod(each.shape) for name, each in tensors.items() if re.search(EXPERTS, name)
    )
    return weights - experts + experts * model.setting("expert_used_count") / count


def measure(seconds: Callable[[int], float], largest: int) -> StepCosts:
    """Time each step size by its fastest run: the first may page weights in or compile a kernel."""
    sizes = step_sizes(largest)
    least: dict[int, float] = {}
    for size in sizes:
        least[size] = min(seconds(size), seconds(size))
        straight = size >= 8 and least[size] > PROPORTIONAL * least.get(size // 2, least[size])
        if straight and least[size] > SLOW_STEP:
            break
    for rounds in range(2, ROUNDS):
        if rounds * sum(least.values()) < SECONDS:
            least = {size: min(best, seconds(size)) for size, best in least.items()}
    last = max(least)
    for size in sizes[len(least) :]:
        slope = (least[last] - least[last // 2]) / (last - last // 2)
        least[size] = least[last] + slope * (size - last)
    # Noise must not make a larger step look cheaper than one token, or the line beyond fall.
    times = [max(least[size], least[1]) for size in sizes]
    times[-1] = max(times[-2:])
    return StepCosts(sizes, times)


def step_sizes(largest: int) -> list[int]:
    doubling = [2**power for power in range(4, largest.bit_length())]
    # One that is close below the largest would cost a run, and make the last slope mere noise.
    return [size for size in SMALL_SIZES + doubling if size <= 0.75 * largest] + [largest]
