"""Whole models on the kernels: they give llama.cpp's answers, and are off when they must be."""

import logging
from dataclasses import replace
from unittest.mock import patch

import gguf
import pytest

from benchmarks.hollow_models import HYBRID, Dimensions
from benchmarks.random_models import write_random_model
from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.kernels import binding, check, choice
from tests.support.engine import load, request, run
from tests.support.gguf_models import make_windowed

DENSE = Dimensions("qwen3", gguf.GGMLQuantizationType.Q4_K, 2, 256, 512, 4, 2, tied=True)
EXPERTS = {"expert_count": 4, "expert_used_count": 4, "expert_feed_forward_length": 256}
RECURRENT = HYBRID | {"full_attention_interval": 2, "ssm.group_count": 1}
RECURRENT |= {"ssm.time_step_rank": 2, "ssm.inner_size": 256}
MODELS = {
    "dense": DENSE,
    "mixture": replace(DENSE, architecture="qwen3moe", head=64, tied=False, settings=EXPERTS),
    "hybrid": replace(DENSE, architecture="qwen35", head=256, settings=RECURRENT),
}
SHARED = "Every answer is short, kind and true. " * 6


@pytest.fixture(scope="module")
def models(tmp_path_factory, tiny_gguf):
    folder, fields = tmp_path_factory.mktemp("quantised"), gguf.GGUFReader(tiny_gguf).fields
    tokenizer = {key: field.contents() for key, field in fields.items() if "tokenizer" in key}
    size = len(tokenizer["tokenizer.ggml.tokens"])
    return {"windowed": make_windowed(folder / "windowed.gguf", tiny_gguf)} | {
        name: write_random_model(
            folder / f"{name}.gguf", replace(model, vocabulary=size), tokenizer
        )
        for name, model in MODELS.items()
    }


@pytest.fixture
def unchecked():
    choice.machine_choice.cache_clear()
    yield
    choice.machine_choice.cache_clear()


def answers(kernels, source, **keys):
    """The first token's logprob in three requests, and how many operations were ours."""
    with load(source, **keys) as engine:
        before = kernels.operations
        asked = [request(SHARED + "Why? " * count, max_tokens=3) for count in (1, 5, 9)]
        return [each.logprobs[0] for each in run(engine, *asked)], kernels.operations - before


@pytest.mark.parametrize(
    ("name", "kv_type"),
    [
        ("dense", "f16"),
        ("dense", "q8_0"),
        ("mixture", "f16"),
        ("hybrid", "f16"),
        ("windowed", "f16"),
    ],
)
def test_a_model_answers_as_on_llama_cpps_kernels(kernels, models, name, kv_type):
    ours, our_operations = answers(kernels, models[name], kv_type=kv_type)
    theirs, their_operations = answers(kernels, models[name], kv_type=kv_type, cpu_kernels=False)
    assert ours == pytest.approx(theirs, abs=0.03)
    assert our_operations > their_operations == 0


@pytest.mark.usefixtures("product_sets")
@pytest.mark.parametrize("name", ["dense", "mixture"])
def test_the_weights_are_in_memory_once(models, name):
    log = []
    with library.listening(log.append), load(models[name]):
        sizes = {
            line.split()[1]: float(line.split()[-2]) for line in log if "model buffer size" in line
        }
    weights = sum(tensor.n_bytes for tensor in gguf.GGUFReader(models[name]).tensors) / 2**20
    assert sizes["CPU_PACKED"] + sizes["CPU"] == pytest.approx(weights, rel=0.03)
    assert sizes["CPU"] < 0.05 * weights


@pytest.mark.usefixtures("unchecked")
def test_kernels_that_disagree_are_not_used(kernels, models, caplog):
    right = check._attention

    def wrong(kernels, isa, *arguments):
        values, seconds = right(kernels, isa, *arguments)
        return values * (1.1 if isa else 1), seconds

    with patch.object(check, "_attention", wrong):
        assert answers(kernels, models["dense"])[1] == 0
    (warning,) = [record for record in caplog.records if record.levelno == logging.WARNING]
    assert "disagree with llama.cpp's on attention over F16 cells" in warning.message


@pytest.mark.usefixtures("unchecked")
@pytest.mark.parametrize("our_seconds", [1, 3])
def test_an_unmeasured_instruction_set_is_used_only_where_it_wins(kernels, our_seconds):
    best, right = kernels.instruction_sets[0], check._attention

    def timed(kernels, isa, kind, tokens, cells):
        return right(kernels, isa, kind, tokens, 70)[0], our_seconds if isa else 2

    with patch.object(choice, "UNMEASURED", {best.name}), patch.object(check, "_attention", timed):
        assert choice.machine_choice().isa == (best if our_seconds < 2 else None)


def test_every_instruction_set_passes_the_check_of_a_load(kernels):
    assert not any(check.disagreement(kernels, isa) for isa in kernels.instruction_sets)


def test_a_library_that_cannot_be_loaded_is_a_reason_and_no_error(tmp_path):
    (tmp_path / "broken.so").write_text("no library")
    with patch.object(binding, "LIBRARY", tmp_path / "broken.so"):
        assert "cannot be loaded" in binding.install.__wrapped__()
