from collections import Counter
from contextlib import closing

import pytest

from benchmarks import hollow_models
from benchmarks.hollow_models import write_model
from benchmarks.random_models import MODELS
from gateway.engines.llamacpp.loading.calibration import measure, with_attention
from gateway.engines.llamacpp.model import LlamaModel
from gateway.runtime.drafts.budget import StepCosts


def test_every_size_is_warmed_up_to_the_largest_step():
    runs = Counter()

    def gpu(size):
        runs[size] += 1
        return 2.0 if runs[size] == 1 else 0.01 + size / 10_000  # a kernel is compiled first

    costs = measure(gpu, largest=191)
    assert max(runs) == 191
    assert costs.seconds == [0.01 + size / 10_000 for size in costs.sizes]


def test_a_slow_model_is_measured_only_until_its_costs_are_a_line():
    spent = []

    def cpu(size):
        spent.append(max(0.135, 0.06 + 0.031 * size))
        return spent[-1]

    costs = measure(cpu, largest=71)
    assert sum(spent) < 2.5
    assert costs.of(71) == pytest.approx(cpu(71))


def test_a_slow_model_with_cores_to_spare_is_measured_further():
    costs = measure(lambda size: max(0.5, 0.03 * size), largest=71)
    assert costs.of(16) == 0.5
    assert costs.of(71) == pytest.approx(0.03 * 71, rel=0.05)


@pytest.mark.parametrize(("name", "cells"), [("Qwen3-1.7B", 3750), ("Qwen3-30B-A3B", 2130)])
def test_the_context_at_which_attention_doubles_a_tokens_cost(tmp_path, name, cells):
    path = write_model(tmp_path / "hollow.gguf", (MODELS | hollow_models.MODELS)[name])
    with closing(LlamaModel(path, [], None, lambda _: None, header_only=True)) as model:
        costs = with_attention(StepCosts([1, 11], [0.05, 0.09]), model)
    assert 0.004 / costs.attention == pytest.approx(cells, rel=0.02)
