import numpy as np
import pytest
import torch
import transformers

from tests.support import tiny
from tests.support.gguf_models import make_bert
from tests.support.material import assert_matches_openai
from tests.support.server import error_of, serve

ROUTE = "/v1/embeddings"
WORDS = ["the", "quick", "brown", "fox"]
TEXTS = ["the fox", "the quick brown fox " * 100, "quick", "brown fox " * 150, *WORDS * 10]
POOLINGS = {"last": lambda states: states[-1], "mean": lambda states: states.mean(0)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("embeddings")


@pytest.fixture(scope="module")
def bert(folder):
    return make_bert(folder / "bert.gguf", WORDS)


@pytest.fixture(scope="module")
def qwen(folder):
    """As Qwen3-Embedding, its tokenizer ends each text with the end token."""
    source = tiny.make_checkpoint(folder / "qwen", template=None)
    text, end = {"Sequence": {"id": "A", "type_id": 0}}, "<|im_end|>"
    ids = [tiny.make_tokenizer("qwen3").convert_tokens_to_ids(end)]
    framing = {
        "type": "TemplateProcessing",
        "single": [text, {"SpecialToken": {"id": end, "type_id": 0}}],
        "pair": [text, {"Sequence": {"id": "B", "type_id": 0}}],
        "special_tokens": {end: {"id": end, "ids": ids, "tokens": [end]}},
    }
    tiny.edit_json(source / "tokenizer.json", post_processor=framing)
    return source


@pytest.fixture(scope="module")
def embedder(folder, bert, qwen, tiny_gguf):
    models = [{"id": "bert", "source": bert[0]}]
    models += [
        {"id": name, "source": qwen, "pooling": name, "token_ids": True} for name in POOLINGS
    ]
    models += [{"id": "base", "source": qwen}, {"id": "chat", "source": tiny_gguf}]
    with serve(folder, [entry | {"threads": 1} for entry in models]) as server:
        yield server


def vectors(server, **body):
    return np.array([each.embedding for each in server.lax_sdk.embeddings.create(**body).data])


def assert_agree(ours, model, token_lists, pool):
    for vector, tokens in zip(ours, token_lists, strict=True):
        with torch.no_grad():
            theirs = pool(model(torch.tensor([tokens])).last_hidden_state[0]).numpy()
        assert np.linalg.norm(vector) == pytest.approx(1, abs=1e-5)
        assert vector @ theirs / np.linalg.norm(theirs) > 0.999


@pytest.mark.parametrize("pooling", POOLINGS)
def test_a_causal_model_agrees_with_transformers_at_any_length(embedder, qwen, pooling):
    tokens = transformers.PreTrainedTokenizerFast.from_pretrained(qwen)(TEXTS)["input_ids"]
    model = transformers.AutoModel.from_pretrained(qwen, dtype=torch.float32)
    for given in (TEXTS, tokens):
        assert_agree(
            vectors(embedder, model=pooling, input=given), model, tokens, POOLINGS[pooling]
        )


def test_an_encoder_agrees_with_transformers_at_any_length(embedder, bert):
    tokens = [[2, *(5 + WORDS.index(word) for word in text.split()), 3] for text in TEXTS]
    assert_agree(vectors(embedder, model="bert", input=TEXTS), bert[1], tokens, POOLINGS["mean"])


def test_formats_and_dimensions(embedder):
    body = {"model": "bert", "input": "the fox"}
    (whole,) = vectors(embedder, **body)  # the SDK asks for base64
    (cut,) = vectors(embedder, **body, encoding_format="float", dimensions=8)
    assert cut == pytest.approx(whole[:8] / np.linalg.norm(whole[:8]), abs=1e-6)


def test_it_matches_the_specification(embedder):
    answer = embedder.http.post(ROUTE, json={"input": "the fox"}).json()
    assert (answer["model"], answer["usage"]["prompt_tokens"]) == ("bert", 4)
    assert answer["meta"]["backend"] == answer["backend"]
    assert_matches_openai(answer, "CreateEmbeddingResponse")


def test_each_route_takes_its_own_kind_of_model(embedder):
    assert embedder.chat(max_tokens=1)["model"] == "chat"
    for model in ("bert", "base"):
        error_of(embedder.post(model=model), 400, param="model", code="wrong_model_kind")
    assert embedder.sdk.completions.create(model="base", prompt="a").choices


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"input": ""}, "input"),
        ({"input": []}, "input"),
        ({"input": ["fox", "fox " * 511]}, "input[1]"),
        ({"input": [9]}, "input"),
        ({"input": ["fox"] * 2049}, "input"),
        ({"input": "fox", "dimensions": 65}, "dimensions"),
    ],
)
def test_bad_input_is_a_400_that_names_it(embedder, body, param):
    error_of(embedder.http.post(ROUTE, json={"model": "bert"} | body), 400, param=param)


def test_token_ids_are_refused_unless_the_entry_takes_them(embedder):
    refusal = embedder.http.post("/v1/embeddings", json={"model": "bert", "input": [[5, 6]]})
    assert "check_embedding_ctx_length=False" in error_of(refusal, 400, param="input")
