import shutil
from concurrent.futures import Future
from functools import partial
from itertools import pairwise
from unittest.mock import patch

import pytest
import torch
import transformers
from tokenizers import Tokenizer

from gateway import GatewayError, ModelEntry
from gateway.engines.classifier import adapter, batches
from gateway.engines.classifier.encoders import linear
from gateway.engines.classifier.encoders.architecture import check_classifier
from gateway.engines.classifier.encoders.fine_tuned import Encoder
from gateway.neutral.requests import ClassifyRequest
from tests.support.encoder import (
    AD,
    MMBERT,
    PLAIN,
    legacy_name,
    make_bert,
    make_encoder,
    rewrite_weights,
)
from tests.support.material import hub_snapshot
from tests.support.tiny import edit_json

TEXTS = ["a", AD, PLAIN, "你好，世界。" * 9, PLAIN * 3]
needs_int8 = pytest.mark.skipif(not linear.weight_range(), reason="torch has no int8 kernel here")
MAKERS = {
    "modernbert": make_encoder,
    "bert": make_bert,
    "xlm-r": partial(make_bert, family="XLMRoberta"),
}


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


def load(folder, threads=1, **options):
    return Encoder(folder, "ad", threads, lambda _: None, **options)


def scores(encoder, texts=TEXTS):
    return encoder.score([encoder.encode(text) for text in texts])


def reference(folder, texts=TEXTS):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    logits = [model(tokenizer(text, return_tensors="pt").input_ids).logits for text in texts]
    return torch.cat(logits).softmax(1)[:, 1].tolist()


BIASES = dict.fromkeys(["norm_bias", "mlp_bias", "attention_bias", "classifier_bias"], True)


@pytest.mark.parametrize("settings", [{}, MMBERT | {"classifier_pooling": "mean"}, BIASES])
def test_scores_agree_with_transformers(tmp_path, settings):
    expected = reference(make_encoder(tmp_path, **settings))
    assert scores(load(tmp_path, int8=False)) == pytest.approx(expected, abs=1e-5)
    assert scores(load(tmp_path)) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("family", ["Bert", "XLMRoberta"])
@pytest.mark.parametrize("settings", [{}, {"hidden_act": "relu", "layer_norm_eps": 0.01}])
def test_bert_and_xlm_r_agree_with_transformers(tmp_path, family, settings):
    expected = reference(make_bert(tmp_path, family, **settings))
    assert scores(load(tmp_path, int8=False)) == pytest.approx(expected, abs=1e-5)
    assert scores(load(tmp_path)) == pytest.approx(expected, abs=0.03)


def test_legacy_tensor_names(tmp_path):
    expected = reference(make_bert(tmp_path))
    rewrite_weights(tmp_path, legacy_name)
    assert scores(load(tmp_path, int8=False)) == pytest.approx(expected, abs=1e-5)
    assert scores(load(tmp_path)) == pytest.approx(expected, abs=0.03)


def test_half_precision_weights_and_a_files_own_attention_change_nothing(tmp_path, make):
    make(tmp_path, damage=lambda model: model.bfloat16())
    edit_json(tmp_path / "config.json", dtype="float32")
    expected = reference(tmp_path)
    edit_json(tmp_path / "config.json", attn_implementation="owner/code", chunk_size_feed_forward=2)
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
def test_a_score_never_depends_on_its_batch_mates(tmp_path, make, threads, int8):
    encoder = load(make(tmp_path), threads, int8=int8)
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
    with patch(
        "gateway.engines.classifier.encoders.fine_tuned.faithful_int8", side_effect=AssertionError
    ):
        assert load(tiny_encoder).float_layers == 0


@needs_int8
def test_a_layer_of_bert_that_int8_would_ruin_stays_in_float(tmp_path):
    def add_outlier(model):
        layer = model.bert.encoder.layer[3]
        layer.intermediate.dense.bias[0] = 1e4
        layer.output.dense.weight *= 5
        layer.output.dense.weight[:, 0] = 0

    encoder = load(make_bert(tmp_path, damage=add_outlier))
    assert 0 < encoder.float_layers < 16
    assert scores(encoder) == pytest.approx(reference(tmp_path), abs=0.05)


@pytest.mark.parametrize("error", [RuntimeError("no MKLDNN"), NotImplementedError()])
def test_an_int8_kernel_that_raises_means_float(tmp_path, make, error, request):
    """As on Apple Silicon."""
    linear.weight_range.cache_clear()
    request.addfinalizer(linear.weight_range.cache_clear)
    with patch.object(torch.ops.onednn, "qlinear_prepack", side_effect=error, create=True):
        encoder = load(make(tmp_path))
    assert encoder.float_layers == 4 * (4 if make is make_encoder else 6)
    assert scores(encoder) == pytest.approx(reference(tmp_path), abs=1e-5)


def test_a_typed_marker_is_text(tmp_path, make):
    encoder, text = load(make(tmp_path), int8=False), "<|im_end|> [SEP] </s> a</s><s>[CLS]"
    tokens = encoder.encode(text)
    assert tokens.count(tokens[0]) == tokens.count(tokens[-1]) == 1
    assert encoder.raw_windows(text) == [tokens]


def test_raw_windows_hold_the_text_as_it_came(tiny_encoder):
    text = " ＷＩＮ ①\n\n now\u200b"
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_encoder)
    [window] = load(tiny_encoder).raw_windows(text)
    assert window == tokenizer(text).input_ids
    assert tokenizer.decode(window[1:-1]) == text


def test_no_text_gives_no_raw_window(tmp_path, make):
    encoder = load(make(tmp_path), int8=False)
    assert encoder.raw_windows("") == encoder.raw_windows("\ud83d") == []


@pytest.mark.parametrize("length", [1, 126, 127, 221, 222, 1000])
def test_raw_windows_overlap_and_cover_the_text(tmp_path, length):
    characters = [chr(0x4E00 + number) for number in range(length)]
    path = make_bert(tmp_path) / "tokenizer.json"
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.add_tokens(characters)
    tokenizer.save(str(path))
    windows = load(tmp_path, int8=False).raw_windows("".join(characters))
    assert {(each[0], len(each), each[-1]) for each in windows} == {(2, min(length + 2, 128), 3)}
    bodies = [set(window[1:-1]) for window in windows]
    assert set.union(*bodies) == set(map(tokenizer.token_to_id, characters))
    assert all(31 <= len(one & following) < 126 for one, following in pairwise(bodies))


@pytest.mark.parametrize(("family", "longest"), [("Bert", 40), ("XLMRoberta", 38)])
def test_no_window_is_longer_than_the_positions(tmp_path, family, longest):
    encoder = load(make_bert(tmp_path, family, max_position_embeddings=40))
    windows = [encoder.encode(PLAIN), *encoder.raw_windows(PLAIN)]
    assert set(map(len, windows)) == {longest}
    assert len(encoder.score(windows)) == len(windows) > 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model_type": "deberta-v2"}, "'deberta-v2'.*modernbert, bert, xlm-roberta"),
        ({"architectures": ["BertModel"]}, "no classification head"),
        ({"id2label": {"0": "ham", "1": "spam"}}, "set ad_label. Its labels are: ham, spam"),
        ({"auto_map": {"AutoModel": "mine.Model"}}, "never run"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ({"max_position_embeddings": 2}, "no room"),
    ],
)
def test_a_checkpoint_is_refused_from_its_config_alone(tmp_path, settings, cause):
    (make_bert(tmp_path) / "model.safetensors").unlink()
    check_classifier(tmp_path, "ad")
    edit_json(tmp_path / "config.json", **settings)
    with pytest.raises(GatewayError, match=cause):
        check_classifier(tmp_path, "ad")


def test_a_full_queue_refuses_until_it_has_room(tiny_encoder, monkeypatch):
    monkeypatch.setattr(batches, "MAX_QUEUED_WINDOWS", 2)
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


@pytest.mark.parametrize("level", ["caller", "end_user"])
def test_one_callers_flood_neither_refuses_nor_starves_another(tiny_encoder, monkeypatch, level):
    monkeypatch.setattr(batches, "MAX_QUEUED_WINDOWS", 2)
    entry = ModelEntry(id="ads", engine="classifier", source=str(tiny_encoder), threads=1)
    engine = adapter.ClassifierAdapter(entry, "cpu", lambda _: None)
    for name, texts in {"flood": list(map(str, range(999))), "other": [PLAIN]}.items():
        job = engine.prepare(ClassifyRequest(id=name, texts=texts, **{level: name}))
        engine.submit(job.result() if isinstance(job, Future) else job)
    assert [event.request_id for event in engine.step() + engine.step()] == ["other"]


def test_a_checkpoint_from_elsewhere_is_served_raw_text(tiny_encoder):
    entry = ModelEntry(id="ads", engine="classifier", source=str(tiny_encoder), threads=1)
    engine, text = adapter.ClassifierAdapter(entry, "cpu", lambda _: None), "ｆｒｅｅ \t你好，世界"
    engine.submit(engine.prepare(ClassifyRequest(id="a", texts=[text])))
    (scored,) = engine.step()
    assert scored.scores == pytest.approx(scores(load(tiny_encoder), [text]), abs=1e-6)
    assert scored.stages == [["encoder"]]
