"""Tiled, non-causal and unmarked projectors, against mtmd's own way to decode a prompt."""

import ctypes
import shutil
from contextlib import closing
from unittest.mock import patch

import llama_cpp
import numpy as np
import PIL.Image
import pytest
from llama_cpp import mtmd_cpp as mtmd
from msgspec.structs import replace

from gateway import GatewayError, Message
from gateway.engines.llamacpp.context import LlamaContext
from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.vision.encoder import Vision
from gateway.neutral.requests import Image
from tests.support.engine import ROUNDING, cold, load, request, run
from tests.support.gguf_models import make_siglip, make_windowed
from tests.support.images import image_file

MARKERS = [
    "<start_of_image>",
    "<end_of_image>",
    "<fake_token_around_image>",
    "<global-img>",
    "\n\n",
]
KINDS = ["tiled", "non-causal", "unmarked"]


@pytest.fixture(scope="module")
def models(tmp_path_factory, tiny_gguf, tiny_hybrid):
    folder = tmp_path_factory.mktemp("projectors")
    source = make_windowed(folder / "model.gguf", tiny_gguf, window=200, markers=MARKERS)
    projectors = {
        "tiled": make_siglip(folder / "a.gguf", "idefics3", preproc_image_size=192),
        "non-causal": make_siglip(folder / "b.gguf", "gemma3", side=256),
        "unmarked": make_siglip(
            folder / "c.gguf", "phi4", image_min_pixels=1024, image_max_pixels=65536
        ),
    }
    own = {kind: {"source": source, "mmproj": str(path)} for kind, path in projectors.items()}
    return own | {"m-rope": tiny_hybrid}


def noise(seed, size=(192, 128)):
    cells = np.random.default_rng(seed).integers(0, 256, (4, 6, 3), np.uint8)
    return PIL.Image.fromarray(cells).resize(size)


def about(*pictures, text="See this.", low_detail=False, **fields):
    images = [Image(3, image_file(picture), low_detail=low_detail) for picture in pictures]
    return replace(request(**fields), messages=[Message("user", text, images=images)])


def by_mtmd(model, pictures):
    """The prompt's length, and the logprob of its likeliest next token."""
    text = f"<|im_start|>user\nSee{'<__media__>' * len(pictures)} this.<|im_end|>\n"
    text = f"{text}<|im_start|>assistant\n".encode()
    with closing(LlamaModel(model["source"], [], None, lambda _: None)) as llama:
        params, options = (
            llama_cpp.llama_context_default_params(),
            mtmd.mtmd_context_params_default(),
        )
        params.n_ctx, params.n_threads, params.n_threads_batch = 2048, 1, 1
        options.n_threads, options.warmup, options.use_gpu = 1, False, False
        context = llama.open_context(params)
        projector = mtmd.mtmd_init_from_file(model["mmproj"].encode(), llama.handle, options)
        pixels = [np.array(picture) for picture in pictures]
        bitmaps = [
            mtmd.mtmd_bitmap_init(
                *each.shape[1::-1], each.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
            )
            for each in pixels
        ]
        chunks, end = mtmd.mtmd_input_chunks_init(), llama_cpp.llama_pos()
        prompt = ctypes.pointer(mtmd.mtmd_input_text(text, len(text), False, True))
        listed = (ctypes.c_void_p * len(bitmaps))(*bitmaps)
        assert not mtmd.mtmd_tokenize(projector, chunks, prompt, listed, len(bitmaps))
        assert not mtmd.mtmd_helper_eval_chunks(
            projector, context, chunks, 0, 0, 512, True, ctypes.byref(end)
        )
        row = np.array(llama_cpp.llama_get_logits_ith(context, -1)[: llama.vocabulary_size])
        length = mtmd.mtmd_helper_get_n_tokens(chunks)
        mtmd.mtmd_free(projector)
        llama_cpp.llama_free(context)
    return length, row.max() - np.logaddexp.reduce(row)


@pytest.mark.parametrize("kind", KINDS)
def test_the_answer_is_that_of_mtmd_s_own_decoding(models, kind):
    pictures = [noise(1), noise(1), noise(2, (128, 192))]
    with load(**models[kind], drafts=False) as engine:
        (answer,) = run(engine, about(*pictures))
    length, logprob = by_mtmd(models[kind], pictures)
    assert answer.end.prompt_tokens == length
    assert answer.logprobs[0] == pytest.approx(logprob, abs=ROUNDING)


def test_the_comparison_would_notice_causal_attention(models):
    model = models["non-causal"]
    with load(**model, drafts=False) as engine, patch("llama_cpp.llama_set_causal_attn"):
        (answer,) = run(engine, about(noise(1)))
    assert answer.logprobs != cold(model, about(noise(1)))


@pytest.mark.parametrize("kind", KINDS)
def test_images_and_text_in_one_step_leave_each_other_alone(models, kind):
    requests = [request("Hello", max_tokens=20), request("1 2 3 " * 80, cache_salt="a")]
    requests += [about(noise(seed), cache_salt=str(seed)) for seed in (1, 2)]
    with load(**models[kind], drafts=False) as engine:
        jobs = [engine.prepare(each) for each in requests]
        jobs[2:] = [future.result() for future in jobs[2:]]
        with patch.object(engine, "prepare", side_effect=jobs):
            answers = run(engine, *requests)
    assert [each.logprobs for each in answers] == [cold(models[kind], each) for each in requests]


def test_an_architecture_that_mixes_no_batch_gets_the_same_answer(models):
    asked, model = about(noise(1)), models["tiled"]
    with patch("gateway.engines.llamacpp.context.UNMIXED_ARCHITECTURES", {"gemma3"}):
        apart = cold(model, asked)
    with load(**model) as engine:
        assert run(engine, asked)[0].logprobs == apart


def test_a_request_that_ends_within_a_non_causal_image_leaves_no_gap(models):
    first, again = about(noise(1)), about(noise(1))
    with load(**models["non-causal"], drafts=False) as engine:
        engine.submit(engine.prepare(first).result())
        engine.step()
        assert 10 < engine.occupancy().kv_in_use < 256
        engine.cancel(first.id)
        assert run(engine, again)[0].logprobs == cold(models["non-causal"], again)


@pytest.mark.parametrize("kind", KINDS)
def test_images_are_encoded_once_shared_and_restored(models, kind, tmp_path):
    model, pictures = models[kind], [noise(1), noise(1)]
    asked = about(*pictures, text="See that, then.")
    with load(**model, disk=tmp_path, drafts=False) as engine:
        (first,) = run(engine, about(*pictures))
        with patch.object(Vision, "_encode", side_effect=AssertionError):
            answers = run(engine, asked)
    with (
        load(**model, disk=tmp_path, drafts=False) as engine,
        patch.object(LlamaContext, "_add_image_cell", side_effect=AssertionError),
    ):
        answers += run(engine, asked)
    for answer in answers:
        assert answer.end.cached_tokens > first.end.prompt_tokens - 20
        assert answer.logprobs == cold(model, asked)


@pytest.mark.parametrize(
    ("kind", "most", "cells", "low"),
    [
        ("tiled", 1024, 160, 16),
        ("tiled", 100, 80, 16),
        ("tiled", 16, 16, 16),
        ("non-causal", 100, 256, 256),
        ("unmarked", 100, 100, 49),
    ],
)
def test_an_image_keeps_to_its_limit_or_takes_the_least_there_is(models, kind, most, cells, low):
    def taken(size, **fields):
        (image,) = about(noise(1, size), **fields).images
        return sum(token < 0 for token in engine._runner.image_tokens(request(), image))

    with load(**models[kind], image_max_tokens=most, drafts=False) as engine:
        assert 0.8 * cells <= taken((500, 500)) <= cells
        assert 0.7 * low <= taken((500, 500), low_detail=True) <= low
        for size in [(1, 1), (4000, 1), (2, 3000)]:
            assert taken(size) <= max(most, cells)
            assert run(engine, about(noise(1, size), max_tokens=1))[0].end.completion_tokens == 1


def test_another_model_s_projector_is_refused_or_if_only_found_left_out(
    models, tiny_gguf, tmp_path
):
    for kind, cause in [("tiled", "markers"), ("non-causal", "markers"), ("m-rope", "M-RoPE")]:
        with pytest.raises(GatewayError, match=f"made for another model.*{cause}"):
            load(tiny_gguf, mmproj=models[kind]["mmproj"])
    shutil.copy(tiny_gguf, tmp_path / "model.gguf")
    shutil.copy(models["tiled"]["mmproj"], tmp_path / "mmproj.gguf")
    with load(tmp_path) as engine:
        assert "vision" not in engine.details().capabilities
