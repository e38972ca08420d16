"""Imported weights against transformers, through real llama.cpp."""

import re
import shutil
from contextlib import closing, contextmanager

import gguf
import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers.processors import TemplateProcessing

from gateway import ChatRequest, GatewayError, Message, ModelEntry
from gateway.chat.prompt.builder import PromptBuilder
from gateway.chat.prompt.template import ChatTemplate
from gateway.engines.llamacpp.context import ContextSize, LlamaContext
from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.vocabulary import LlamaVocabulary
from gateway.neutral.requests import EmbedRequest
from gateway.runtime.runner import Span
from gateway.weights.prepare import is_prepared, prepare_gguf
from tests.support import tiny
from tests.support.engine import load, request, run
from tests.support.retrieval_models import add_modules

TEXTS = [
    "It's 2024, and I'LL pay $1,234.50 for   3 cafés (cafe\u0301s).",
    "def f(x):\r\n\tif x:\n        return  12345\n\n\n",
    "你好，世界！ Привет 🦩👩‍👩‍👧 \x00\x7f",
    " ",
]


def imported(folder):
    return prepare_gguf(ModelEntry(id="test", source=str(folder)), lambda _: None)


@contextmanager
def opened(folder):
    with closing(LlamaModel(imported(folder), [], None, lambda _: None)) as model:
        yield model


def assert_agrees_with_transformers(folder, *, error):
    # From tokenizer.json itself: AutoTokenizer swaps in its own rules for some classes.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    reference = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with opened(folder) as model:
        vocabulary = LlamaVocabulary(model)
        prompts = PromptBuilder(model.chat_template(), vocabulary, 4096)
        for text in [*TEXTS, " ".join(TEXTS)]:
            tokens = prompts.build(ChatRequest(id="", messages=[Message("user", text)])).tokens
            assert tokens == tokenizer.apply_chat_template(
                [{"role": "user", "content": text}], add_generation_prompt=True, return_dict=False
            )
        assert tokenizer.eos_token_id in vocabulary.end_tokens
        sizes = {"cells": 512, "slots": 1, "batch_tokens": 8, "outputs": 1}
        with closing(LlamaContext(model, ContextSize(**sizes), threads=1)) as context:
            ours = np.array([context.forward([Span(0, [t], 1)])[0][0].copy() for t in tokens])
    with torch.no_grad():
        theirs = reference(torch.tensor([tokens])).logits[0].numpy()
    ours, theirs = (logits - logits.mean(1, keepdims=True) for logits in (ours, theirs))
    assert np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) < error
    assert (ours.argmax(1) == theirs.argmax(1)).mean() > 0.85


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {"attention_bias": True}),
        ("qwen2", {"shard_size": "200KB"}),
        ("qwen3", {"tie_word_embeddings": True}),
        ("qwen3", {"intermediate_size": 200}),  # not a multiple of Q8_0's block
    ],
)
def test_tiny_checkpoints_agree_with_transformers(tmp_path, family, options):
    assert_agrees_with_transformers(tiny.make_checkpoint(tmp_path, family, **options), error=0.04)


def test_smollm2_agrees_with_transformers(smollm2):
    assert_agrees_with_transformers(smollm2, error=0.06)


def test_a_typed_marker_stays_text(tiny_checkpoint, tiny_tokenizer):
    markers = tiny.CONTROL + tiny.ADDED
    marker_ids = set(tiny_tokenizer.convert_tokens_to_ids(markers))
    frame = tiny_tokenizer.convert_tokens_to_ids(["<|im_start|>", "<|im_end|>", "<|im_start|>"])
    with opened(tiny_checkpoint) as model:
        vocabulary = LlamaVocabulary(model)
        prompts = PromptBuilder(ChatTemplate(tiny.CHATML, {}), vocabulary, 4096)

        @given(st.lists(st.sampled_from([*markers, "<", "|im_end|>", "<|im_", "a", "\n"])))
        def check(parts):
            tokens = prompts.build(request(text := "".join(parts))).tokens
            assert [token for token in tokens if token in marker_ids] == frame
            assert f"user\n{text}<|im_end|>" in tiny_tokenizer.decode(tokens)

        check()


@pytest.fixture
def checkpoint(tmp_path, tiny_checkpoint):
    return shutil.copytree(tiny_checkpoint, tmp_path / "checkpoint")


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("config.json", {"architectures": ["GemmaForCausalLM"]}, "GemmaForCausalLM"),
        ("config.json", {"rope_scaling": {"type": "yarn", "factor": 4}}, "yarn"),
        ("config.json", {"rope_parameters": {"rope_type": "llama3"}}, "llama3"),
        ("config.json", {"quantization_config": {"bits": 4}}, "already quantised"),
        ("config.json", {"use_sliding_window": True}, "sliding"),
        ("tokenizer.json", {"pre_tokenizer": {"type": "Metaspace"}}, "tokenizer"),
        ("tokenizer.json", {"normalizer": {"type": "Lowercase"}}, "tokenizer"),
    ],
)
def test_anything_else_is_told_to_use_a_gguf(checkpoint, file, change, cause):
    tiny.edit_json(checkpoint / file, **change)
    with pytest.raises(GatewayError, match=f"{cause}.*Use a GGUF"):
        imported(checkpoint)


def test_a_pickle_is_never_read(checkpoint):
    (checkpoint / "model.safetensors").rename(checkpoint / "pytorch_model.bin")
    with pytest.raises(GatewayError, match="never a pickle"):
        imported(checkpoint)


def test_a_cut_off_weight_file_is_named(checkpoint):
    weights = checkpoint / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(GatewayError, match=re.escape("model.safetensors is damaged")):
        imported(checkpoint)


def test_a_checkpoint_is_imported_once_and_again_when_it_changes(checkpoint):
    entry, reports = ModelEntry(id="test", source=str(checkpoint)), []
    assert not is_prepared(entry)
    first = prepare_gguf(entry, reports.append)
    assert reports[-1].done == reports[-1].total > 0
    assert is_prepared(entry)
    assert prepare_gguf(entry, lambda _: pytest.fail("imported twice")) == first
    tiny.edit_json(checkpoint / "config.json", rms_norm_eps=1e-5)
    assert imported(checkpoint) != first
    assert not first.exists()


def test_a_split_gguf_answers_as_the_whole_does(tmp_path, tiny_checkpoint):
    reader = gguf.GGUFReader(imported(tiny_checkpoint))
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "qwen3", split_max_tensors=10)
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.architecture")):
            writer.add_key_value(key, field.contents(), field.types[0])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    first, second, last = sorted(tmp_path.glob("*.gguf"))
    answers = []
    for source in (tiny_checkpoint, first, second, tmp_path):
        with load(source, drafts=False) as engine:  # their sizes depend on timings
            answers.append(run(engine, request("Hello"))[0].logprobs)
    assert answers == [answers[0]] * 4
    last.unlink()
    with pytest.raises(GatewayError, match=last.name):
        load(first)


def test_an_embedder_that_appends_a_token_other_than_its_eos_agrees_with_transformers(tmp_path):
    """As Qwen3-Embedding is saved: with no output layer, and pooled by its last token."""
    model = transformers.AutoModel.from_pretrained(tiny.make_checkpoint(tmp_path / "whole"))
    tokenizer, folder = tiny.make_tokenizer("qwen3"), tmp_path / "embedder"
    last = tokenizer.pad_token
    assert last != tokenizer.eos_token
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
        single=f"$A {last}", special_tokens=[(last, tokenizer.pad_token_id)]
    )
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    tiny.edit_json(folder / "config.json", architectures=["Qwen3ForCausalLM"])
    add_modules(folder, {"pooling_mode": "lasttoken"})
    with load(folder) as adapter:
        adapter.submit(adapter.prepare(EmbedRequest(id="", inputs=["Hello world"])))
        ours = np.frombuffer(adapter.step()[0].vectors[0], np.float32)
    with torch.no_grad():
        states = model.float()(**tokenizer("Hello world", return_tensors="pt")).last_hidden_state
    assert ours @ torch.nn.functional.normalize(states[0, -1], dim=0).numpy() > 0.999
