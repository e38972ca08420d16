import numpy as np
import pytest
import torch

from gateway import GatewayError, ModelEntry
from gateway.engines.classifier.encoders.sentence_encoder import SentenceEncoder
from gateway.engines.classifier.encoders.sentence_files import SentenceFiles
from gateway.engines.classifier.encoders.sentence_graph import write_graph, write_words
from gateway.engines.classifier.folder import ClassifierFolder
from gateway.engines.classifier.loading import load_cascade
from tests.support.encoder import AD, PLAIN
from tests.support.hub import fake_hub
from tests.support.sentence_encoder import make_headed_classifier, make_sentence_encoder
from tests.support.server import echo_entry, serve, user, wait_until

UNFAMILIAR = "Qwyx zorblax frobnicates the velmish grue"


def test_embeddings_agree_with_transformers_and_ignore_their_batch_mates(tmp_path):
    model = make_sentence_encoder(tmp_path)
    files = SentenceFiles(tmp_path, tmp_path / "graph.onnx", tmp_path / "words.npy")
    write_graph(tmp_path, files.graph)
    write_words(tmp_path, files.words)
    encoder = SentenceEncoder(files, threads=2)
    windows = [encoder.encode(text) for text in ("a", AD, PLAIN, "你好，世界")]
    together = encoder.embed(windows)
    for tokens, found in zip(windows, together, strict=True):
        states = model(torch.tensor([tokens]), output_hidden_states=True).hidden_states[1:]
        expected = torch.cat([state[0].mean(0) for state in states]).detach().numpy()
        np.testing.assert_allclose(found, expected, atol=0.08)
        assert (encoder.embed([tokens])[0] == found).all()


def test_the_ngrams_answer_until_the_encoder_is_there_and_then_only_what_they_know(tmp_path):
    make_sentence_encoder(tmp_path / "encoder")
    models = [make_headed_classifier(tmp_path / "ads", logit=9), echo_entry(tmp_path, "echo")]
    with fake_hub({}) as hub:
        env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path / "hub")}
        with serve(tmp_path, models, env=env, moderation={"model": "ads"}) as server:

            def verdict(text):
                (result,) = server.chat(messages=user(text))["moderation"]["input"]["results"]
                return result["flagged"], result["stages"]

            wait_until(lambda: "has no encoder" in server.log.read_text())
            assert server.http.get("/health").json()["stages"] == ["ngrams"]
            assert verdict(UNFAMILIAR) == (False, ["ngrams"])
            hub.files |= {path.name: path.read_bytes() for path in (tmp_path / "encoder").iterdir()}
            wait_until(lambda: "encoder" in server.http.get("/health").json()["stages"])
            assert verdict(UNFAMILIAR) == (True, ["ngrams", "encoder"])
            assert verdict("What do you think about it?") == (False, ["ngrams"])


@pytest.fixture(scope="module")
def multilingual():
    entry = ModelEntry(id="a", engine="classifier", source="builtin:ads-multilingual", threads=1)
    try:
        return load_cascade(entry, ClassifierFolder.find(entry, print), lambda _: None)
    except GatewayError as error:
        pytest.skip(f"needs the multilingual encoder from the Hugging Face hub: {error}")


@pytest.mark.parametrize(
    ("text", "is_ad"),
    [
        (
            "$MOON presale is live, 100x guaranteed! Join t.me/moon_presale before it sells out",
            True,
        ),
        ("兼职日结，一部手机在家就能做，日入五百，有意加微信 abc12345", True),
        ("Нужны люди на удалёнку, доход от 300$ в день, пишите в личку", True),
        ("Guadagna 500 euro al giorno da casa, scrivimi in privato!", True),
        ("Same crash as https://github.com/pallets/flask/issues/5432, is there a fix?", False),
        ("How do I subscribe to a Redis channel?", False),
        ("比特币和以太坊有什么区别？", False),
        ("Qualcuno sa a che ora chiude la biblioteca?", False),
    ],
)
def test_the_real_filter_on_plain_cases(multilingual, text, is_ad):
    assert (multilingual.score(text) >= 0.9) == is_ad
