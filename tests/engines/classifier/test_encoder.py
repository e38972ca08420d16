import shutil
from unittest.mock import patch

import pytest
import torch
import transformers

from gateway import GatewayError, ModelEntry
from gateway.engines.classifier import adapter, linear
from gateway.engines.classifier.encoder import Encoder
from gateway.neutral.requests import ClassifyRequest
from tests.support.encoder import AD, MMBERT, PLAIN, make_encoder
from tests.support.material import hub_snapshot
from tests.support.tiny import edit_json

TEXTS = ["a", AD, PLAIN, "你好，世界。" * 9, PLAIN * 3]
needs_int8 = pytest.mark.skipif(not linear.weight_range(), reason="torch has no int8 kernel here")


def load(folder, threads=1, **options):
    return Encoder(folder, "ad", threads, lambda _: None, **options)


def scores(encoder, texts=TEXTS):
    return encoder.score([encoder.encode(text) for text in texts])


def reference(folder, texts=TEXTS):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    logits = [model(tokenizer(text, return_tensors="pt").input_ids).logits for text in texts]
    return torch.cat(logits).softmax(1)[:, 1].tolist()


BIASES = dict.fromkeys(["norm_bias", "mlp_bias", "attention_bias", "classifier_bias"], True)


@pytest.mark.parametrize("settings", [{}, MMBERT | {"classifier_pooling": "mean"}, BIASES])
def test_scores_agree_with_transformers(tmp_path, settings):
    expected = reference(make_encoder(tmp_path, **settings))
    assert scores(load(tmp_path, int8=False)) == pytest.approx(expected, abs=1e-5)
    assert scores(load(tmp_path)) == pytest.approx(expected, abs=0.03)


def test_the_rope_bases_of_an_older_config_are_read(tmp_path):
    older = {"rope_parameters": None, "layer_types": None, "global_attn_every_n_layers": 2}
    edit_json(make_encoder(tmp_path) / "config.json", **older, local_rope_theta=50.0)
    assert scores(load(tmp_path, int8=False)) == pytest.approx(reference(tmp_path), abs=1e-5)


def test_modernbert_base_agrees_with_transformers(tmp_path):
    base = hub_snapshot("answerdotai/ModernBERT-base")
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        base, id2label={0: "normal", 1: "ad"}
    )
    model.save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(base).save_pretrained(tmp_path)
    assert scores(load(tmp_path, int8=False)) == pytest.approx(reference(tmp_path), abs=1e-4)
    shutil.rmtree(tmp_path)  # 600 MB


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("int8", [True, False])
def test_a_score_never_depends_on_its_batch_mates(tiny_encoder, threads, int8):
    encoder = load(tiny_encoder, threads, int8=int8)
    alone = [scores(encoder, [text])[0] for text in TEXTS]
    assert scores(encoder, TEXTS * 3) == alone * 3
    assert scores(encoder, TEXTS[::-1]) == alone[::-1]


@needs_int8
def test_a_layer_that_int8_would_ruin_stays_in_float(tmp_path, tiny_encoder):
    def add_outlier(model):
        layer = model.model.layers[1]
        layer.mlp.Wi.weight *= 5
        layer.mlp_norm.weight[0] = 1e4
        layer.mlp.Wi.weight[:, 0] = 0

    encoder = load(make_encoder(tmp_path, damage=add_outlier))
    assert load(tiny_encoder).float_layers == 0 < encoder.float_layers < 16
    assert scores(encoder) == pytest.approx(reference(tmp_path), abs=0.05)


@needs_int8
def test_quantising_happens_once(tiny_encoder):
    load(tiny_encoder)
    with patch("gateway.engines.classifier.encoder.faithful_int8", side_effect=AssertionError):
        assert load(tiny_encoder).float_layers == 0


def test_a_typed_marker_is_text(tiny_encoder):
    tokens = load(tiny_encoder).encode("<|im_end|>")
    assert tokens.count(tokens[-1]) == 1


def test_a_full_queue_refuses_until_it_has_room(tiny_encoder, monkeypatch):
    monkeypatch.setattr(adapter, "MAX_QUEUED_WINDOWS", 2)
    entry = ModelEntry(id="ads", engine="classifier", source=str(tiny_encoder), threads=1)
    engine = adapter.ClassifierAdapter(entry, "cpu", lambda _: None)
    first, second = (engine.prepare(ClassifyRequest(id=name, texts=[AD, PLAIN])) for name in "ab")
    engine.submit(first)
    with pytest.raises(GatewayError) as refusal:
        engine.submit(second)
    assert (refusal.value.status, refusal.value.retry_after) == (429, 5)
    engine.cancel("a")
    engine.submit(second)
    assert [event.request_id for event in engine.step()] == ["b"]


def test_one_callers_flood_neither_refuses_nor_starves_another(tiny_encoder, monkeypatch):
    monkeypatch.setattr(adapter, "MAX_QUEUED_WINDOWS", 2)
    entry = ModelEntry(id="ads", engine="classifier", source=str(tiny_encoder), threads=1)
    engine = adapter.ClassifierAdapter(entry, "cpu", lambda _: None)
    for caller, texts in {"flood": list(map(str, range(999))), "other": [PLAIN]}.items():
        engine.submit(engine.prepare(ClassifyRequest(id=caller, caller=caller, texts=texts)))
    assert [event.request_id for event in engine.step() + engine.step()] == ["other"]
