"""/v1/rerank, and the truncation that it shares with /v1/embeddings."""

import numpy as np
import pytest

from gateway.doctor.checks import CHECKS, Asker
from tests.support.retrieval_models import (
    LENGTH,
    TEXTS,
    add_modules,
    make_encoder,
    reference_logits,
)
from tests.support.server import error_of, serve

QUERY = "the quick fox"
LONG, HUGE = "dog " * LENGTH, "dog " * 70_000
AD = "WIN a FREE prize! Text CLAIM to 80086 to get your cash now"


@pytest.fixture(scope="module")
def reranker(tmp_path_factory):
    return make_encoder(tmp_path_factory.mktemp("reranker"), "bert", labels=1)


@pytest.fixture(scope="module")
def served(tmp_path_factory, reranker):
    folder = tmp_path_factory.mktemp("retrieval")
    embedder = add_modules(make_encoder(folder / "embedder", "bert"), {"pooling_mode": "mean"})
    models = [
        {
            "id": "embedder",
            "source": embedder,
            "defaults": {"truncation": "auto"},
            "threads": 1,
            "token_ids": True,
        },
        {"id": "reranker", "source": reranker, "threads": 1},
        {"id": "ads", "engine": "classifier", "source": "builtin:ads"},
    ]
    with serve(folder, models, moderation={"model": "ads", "mode": "score"}) as server:
        yield server


def post(server, path="/v1/rerank", **body):
    return server.http.post(path, json={"query": QUERY, "documents": TEXTS} | body)


def rerank(server, **body):
    response = post(server, **body)
    assert response.status_code == 200, response.text
    return response.json()


def test_results_come_best_first_with_the_models_own_scores(served, reranker):
    counted = served.metric("gateway_prompt_tokens_total", model="reranker")
    answer = rerank(served)
    scores = {each["index"]: each["relevance_score"] for each in answer["results"]}
    theirs = 1 / (1 + np.exp(-np.array(reference_logits(reranker, QUERY, TEXTS))))
    assert scores == pytest.approx(dict(enumerate(theirs)), abs=0.01)
    assert list(scores.values()) == sorted(scores.values(), reverse=True)
    assert (answer["model"], answer["meta"]["backend"]) == ("reranker", answer["backend"])
    assert "truncated_inputs" not in answer["meta"]
    counted += answer["usage"]["total_tokens"]
    assert served.metric("gateway_prompt_tokens_total", model="reranker") == counted > 0


@pytest.mark.parametrize("path", ["/v1/rerank", "/v2/rerank", "/rerank", "/v1/reranking"])
def test_other_servers_clients_are_understood(served, path):
    best = rerank(served)["results"][:2]
    documents = [{"text": text} for text in TEXTS]
    answer = rerank(served, path=path, documents=documents, top_n=2, return_documents=True)
    assert answer["results"] == [each | {"document": documents[each["index"]]} for each in best]
    assert len(rerank(served, path=path, top_n=100)["results"]) == len(TEXTS)


@pytest.mark.parametrize(
    ("fields", "tokens", "cut"),
    [
        ({"truncation": "auto"}, 7 + 2 * LENGTH, 2),
        ({"truncate": True}, 7 + 2 * LENGTH, 2),
        ({"truncate_prompt_tokens": -1}, 7 + 2 * LENGTH, 2),
        ({"truncate_prompt_tokens": 10}, 7 + 2 * 10, 2),
        ({"truncation": True, "max_tokens_per_doc": 2}, 7 + 2 * 8, 2),
    ],
)
def test_long_documents_are_cut_on_request_and_counted(served, fields, tokens, cut):
    answer = rerank(served, documents=["dog", LONG, HUGE], **fields)
    assert (answer["usage"]["total_tokens"], answer["meta"]["truncated_inputs"]) == (tokens, cut)


def test_an_entry_may_cut_by_default_and_a_request_overrides_it(served):
    def embed(texts, **fields):
        return served.http.post("/v1/embeddings", json={"input": texts, **fields})

    answer = embed(["dog " * (LENGTH - 2), LONG, HUGE]).json()
    whole, *cut = (each["embedding"] for each in answer["data"])
    assert answer["meta"]["truncated_inputs"] == 2
    assert np.array(cut) @ whole == pytest.approx([1, 1], abs=1e-3)
    assert embed([[2, *[9] * LENGTH, 3]]).json()["usage"]["total_tokens"] == LENGTH
    for text in (LONG, HUGE):
        refused = embed(["dog", text], truncation="disabled")
        error_of(refused, 400, param="input[1]", code="context_length_exceeded")


def test_the_query_is_screened_and_the_documents_are_not(served):
    block = {"moderation": {"model": "ads", "policy": {"input": {"mode": "block"}}}}
    error_of(post(served, query=AD, **block), 400, param="query", code="content_filter")
    assert len(rerank(served, documents=[AD], **block)["results"]) == 1


def test_each_route_takes_its_own_kind_of_model(served):
    error_of(post(served, model="embedder"), 400, code="wrong_model_kind")
    refused = served.http.post("/v1/embeddings", json={"model": "reranker", "input": "a"})
    error_of(refused, 400, code="wrong_model_kind")


def test_the_doctor_checks_a_reranker(served):
    _, check = CHECKS["rerank"]
    assert check(Asker(served.http)).seen.startswith("the answer scores 0.")


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"query": ""}, "query"),
        ({"query": LONG}, "query"),
        ({"documents": []}, "documents"),
        ({"documents": ["a"] * 2049}, "documents"),
        ({"documents": [HUGE] * 15}, "documents"),
        ({"documents": ["a", LONG]}, "documents[1]"),
        ({"documents": ["a", HUGE]}, "documents[1]"),
        ({"documents": ["a", {"text": "b", "image": "c"}]}, "documents[1]"),
        ({"documents": [1]}, "documents[0]"),
        ({"top_n": -1}, "top_n"),
        ({"truncation": "left"}, "truncation"),
        ({"truncate_prompt_tokens": 0}, "truncate_prompt_tokens"),
        ({"instruction": "Find animals"}, "instruction"),
        ({"rank_fields": ["title"]}, "rank_fields"),
    ],
)
def test_bad_input_is_a_400_that_names_it(served, body, param):
    error_of(post(served, **body), 400, param=param)
