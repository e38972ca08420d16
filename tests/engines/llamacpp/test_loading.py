"""Loads on real llama.cpp: what is refused from the headers, LoRA, and a device with less room."""

import shutil
from contextlib import closing
from unittest.mock import patch

import numpy as np
import psutil
import pytest
import torch
from safetensors.torch import load_file, save_file

from benchmarks.hollow_models import MODELS, write_projector
from gateway import GatewayError, ModelEntry
from gateway.engines.llamacpp.adapter import LlamaCppAdapter
from gateway.engines.llamacpp.loading import loader as loading
from gateway.engines.llamacpp.loading.planner import Gpu
from gateway.engines.llamacpp.loading.quantizer import quantize
from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.memory import Memory
from gateway.weights.prepare import prepare_files
from tests.support.engine import load, request, run
from tests.support.gguf_models import write_gguf

RANK, TENSOR = 4, "blk.1.ffn_up.weight"


def make_lora(path, architecture="qwen3", tensor=TENSOR, width=128):
    random = np.random.default_rng(1)
    down, up = random.normal(0, 0.2, (RANK, width)), random.normal(0, 0.2, (256, RANK))
    metadata = {"general.type": "adapter", "adapter.type": "lora", "adapter.lora.alpha": 2.0 * RANK}
    write_gguf(path, architecture, metadata, {}, {f"{tensor}.lora_a": down, f"{tensor}.lora_b": up})
    return 2 * up @ down


def described(source, **keys):
    entry = ModelEntry(id="a", source=str(source), **{key: str(keys[key]) for key in keys})
    return LlamaCppAdapter.describe(entry, lambda _: None)


def logprobs(source, **settings):
    with load(source, **settings) as engine:
        return run(engine, request("Hello there, how are you?", max_tokens=1))[0].logprobs[0]


def test_a_lora_computes_what_the_merged_weights_do(tmp_path, tiny_checkpoint):
    change, merged = make_lora(tmp_path / "lora.gguf"), tmp_path / "merged"
    shutil.copytree(tiny_checkpoint, merged)
    weights, name = load_file(merged / "model.safetensors"), "model.layers.1.mlp.up_proj.weight"
    weights[name] = weights[name].float() + torch.from_numpy(change).float()
    save_file(weights, merged / "model.safetensors")
    adapted = logprobs(tiny_checkpoint, lora=str(tmp_path / "lora.gguf"), quantization="F16")
    assert adapted == pytest.approx(logprobs(merged, quantization="F16"), abs=0.005)
    assert adapted != pytest.approx(logprobs(tiny_checkpoint, quantization="F16"), abs=0.02)


def test_a_lora_does_not_read_its_base_model_s_disk_cache(tmp_path, tiny_gguf):
    make_lora(tmp_path / "lora.gguf")
    cached = []
    for settings in ({}, {"lora": str(tmp_path / "lora.gguf")}, {}):
        with load(tiny_gguf, disk=tmp_path / "cache", **settings) as engine:
            cached.append(run(engine, request("A long story. " * 20))[0].end.cached_tokens > 0)
    assert cached == [False, False, True]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"architecture": "llama"}, "architecture llama, and the model's is qwen3"),
        (
            {"tensor": "blk.7.ffn_up.weight"},
            "changes blk.7.ffn_up.weight, which the model does not",
        ),
        ({"width": 64}, "is 64×256, and the model's is 128×256"),
    ],
)
def test_a_lora_for_another_model_is_refused_before_the_load(tmp_path, tiny_gguf, change, cause):
    make_lora(tmp_path / "lora.gguf", **change)
    with pytest.raises(GatewayError, match=cause):
        described(tiny_gguf, lora=tmp_path / "lora.gguf")


def test_files_in_the_wrong_role_are_refused_before_the_load(tmp_path, tiny_gguf, tiny_hybrid):
    other = write_projector(tmp_path / "mmproj.gguf", MODELS["Qwen3-VL-8B"])
    (tmp_path / "half.gguf").write_bytes(tiny_gguf.read_bytes()[:-1000])
    for source, keys, cause in [
        (tiny_gguf, {"lora": tiny_gguf}, "not a LoRA adapter"),
        (tiny_gguf, {"mmproj": tiny_gguf}, "not a vision projector"),
        (tiny_hybrid["source"], {"mmproj": other}, "4096 values .* takes 128"),
        (tmp_path / "half.gguf", {}, "is cut short"),
        (tiny_hybrid["mmproj"], {}, "cannot read"),
    ]:
        with pytest.raises(GatewayError, match=cause):
            described(source, **keys)


def test_a_projector_is_found_in_a_folder_and_used_if_it_suits(tmp_path, tiny_hybrid):
    shutil.copy(tiny_hybrid["source"], tmp_path / "model-F32.gguf")
    shutil.copy(tiny_hybrid["mmproj"], tmp_path / "mmproj-F32.gguf")
    assert "vision" in described(tmp_path).capabilities
    assert "vision" not in described(tmp_path / "model-F32.gguf").capabilities
    write_projector(tmp_path / "mmproj-F32.gguf", MODELS["Qwen3-VL-8B"])
    assert "vision" not in described(tmp_path).capabilities


def test_a_plan_that_does_not_fit_after_all_is_made_smaller(tiny_gguf):
    plans = []

    def carry_out(entry, surveyed, plan, devices, report):
        plans.append(plan)
        raise GatewayError("failed to allocate buffer")

    with (
        patch.object(loading, "_gpus", return_value=[Gpu(Memory(10**9, 10**9))]),
        patch.object(loading, "_carry_out", carry_out),
        pytest.raises(GatewayError),
    ):
        load(tiny_gguf, kv_tokens=10**5)
    sizes = [plan.on_gpus[0] for plan in plans]
    assert len(sizes) > 1
    assert sizes == sorted(set(sizes), reverse=True)


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux lists what is mapped")
@pytest.mark.parametrize("quantization", ["Q8_0", "Q4_0"])
def test_weights_are_mapped_only_if_memory_is_short(tiny_checkpoint, quantization, tmp_path):
    entry = ModelEntry(id="a", source=str(tiny_checkpoint), quantization=quantization)
    path = tmp_path / "own.gguf"  # no other test has it open
    shutil.copy(prepare_files(entry, lambda _: None, quantize).model, path)

    def is_mapped():
        with load(path):
            return str(path) in [each.path for each in psutil.Process().memory_maps()]

    assert not is_mapped()
    with (
        closing(LlamaModel(path, [], None, lambda _: None, header_only=True)) as model,
        patch.object(loading, "host_memory", return_value=Memory(free=0, total=2**40)),
    ):
        assert is_mapped() != model.is_repacked  # repacked ones would be resident twice
