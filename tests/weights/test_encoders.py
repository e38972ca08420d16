"""Imported embedders and rerankers against transformers, through real llama.cpp."""

import json
import shutil
from contextlib import closing
from itertools import count
from unittest.mock import patch

import gguf
import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway import GatewayError, ModelEntry
from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.adapter import LlamaCppAdapter
from gateway.engines.llamacpp.retrieval.pairs import Frame
from gateway.neutral.requests import DetokenizeRequest, EmbedRequest, RerankRequest
from gateway.weights.prepare import prepare_gguf
from tests.support import tiny
from tests.support.material import hub_snapshot
from tests.support.retrieval_models import (
    LENGTH,
    SPECIALS,
    TEXTS,
    add_modules,
    make_encoder,
    make_qwen_reranker,
    reference_logits,
    reference_states,
    reference_tokenizer,
)

MEAN = {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}
LONG = "the quick brown fox " * 200
QWEN_PROMPT = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and "
    'the Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n'
    "<|im_start|>user\n<Instruct>: {}\n<Query>: {}\n<Document>: {}<|im_end|>\n"
    "<|im_start|>assistant\n<think>\n\n</think>\n\n"
)
SEARCH = "Given a web search query, retrieve relevant passages that answer the query"


def load(source, **keys):
    entry = ModelEntry(id="test", source=str(source), **{"threads": 1} | keys)
    return closing(LlamaCppAdapter(entry, "cpu", lambda _: None))


def run(engine, request):
    """Each input's tokens, and the answer."""
    engine.submit(job := engine.prepare(request))
    while not (events := engine.step()):
        pass
    return [each.tokens for each in job.inputs], events[0]


def embed(engine, texts, **fields):
    tokens, answer = run(engine, EmbedRequest(id="", inputs=texts, **fields))
    return tokens, np.array([np.frombuffer(each, "<f4") for each in answer.vectors])


def rank(engine, query, documents, **fields):
    """With the scores as logits."""
    tokens, answer = run(engine, RerankRequest(id="", query=query, documents=documents, **fields))
    scores = np.array(answer.scores)
    return tokens, np.log(scores / (1 - scores))


def assert_embeds_as_transformers(folder, length, pool, *, normalized, error):
    texts, cut = [*TEXTS, LONG], {"truncation": True, "max_length": length}
    with load(folder) as engine:
        assert engine.details().context == length
        tokens, ours = embed(engine, texts, truncates=True, normalize=normalized)
    assert tokens == reference_tokenizer(folder)(texts, **cut).input_ids
    theirs = np.array([pool(states) for states in reference_states(folder, texts, **cut)])
    if normalized:
        theirs /= np.linalg.norm(theirs, axis=1, keepdims=True)
    assert max(np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1)) < error


def assert_ranks_as_transformers(folder, length, queries, *, error):
    documents, cut = [*TEXTS, "", LONG], {"truncation": True, "max_length": length}
    with load(folder) as engine:
        for query in queries:
            tokens, ours = rank(engine, query, documents, truncates=True)
            pairs = reference_tokenizer(folder)([query] * len(documents), documents, **cut)
            assert tokens == pairs.input_ids
            theirs = reference_logits(folder, query, documents, **cut)
            assert ours == pytest.approx(theirs, abs=error)


@pytest.mark.parametrize(
    ("family", "pooling", "after", "pool"),
    [
        ("bert", MEAN, ["Normalize"], lambda states: states.mean(0)),
        ("bert", {"pooling_mode": "lasttoken"}, [], lambda states: states[-1]),
        ("xlm-roberta", {"pooling_mode_cls_token": True}, [], lambda states: states[0]),
    ],
)
def test_an_embedder_keeps_its_pooling_length_and_scale(tmp_path, family, pooling, after, pool):
    add_modules(make_encoder(tmp_path, family), pooling, *after, max_seq_length=48)
    assert_embeds_as_transformers(tmp_path, 48, pool, normalized=bool(after), error=0.03)


@pytest.mark.parametrize("family", SPECIALS)
def test_a_cross_encoder_agrees_with_transformers(tmp_path, family):
    make_encoder(tmp_path, family, labels=1)
    assert_ranks_as_transformers(tmp_path, LENGTH, [TEXTS[1], "fox " * 60], error=0.04)


@pytest.mark.parametrize(
    ("name", "length", "normalized"),
    [("all-MiniLM-L6-v2", 256, True), ("paraphrase-multilingual-MiniLM-L12-v2", 128, False)],
)
def test_real_embedders_agree_with_transformers(name, length, normalized):
    folder = hub_snapshot(f"sentence-transformers/{name}")
    assert_embeds_as_transformers(
        folder, length, lambda states: states.mean(0), normalized=normalized, error=0.05
    )


def test_a_real_cross_encoder_agrees_with_transformers():
    folder = hub_snapshot("cross-encoder/ms-marco-MiniLM-L6-v2")
    assert_ranks_as_transformers(folder, 512, ["What colour is the fox?"], error=0.15)


def test_shared_passes_give_each_request_its_own_rows_and_one_ending(embedder):
    texts = [*TEXTS, *("fox " * words for words in range(1, LENGTH - 1, 9))]
    with load(embedder) as alone, load(embedder, threads=2) as engine:
        _, expected = embed(alone, texts)
        picks, numbers = st.lists(st.sampled_from(range(len(texts))), min_size=1), count()

        @settings(max_examples=30)
        @given(st.lists(st.tuples(picks, st.booleans()), max_size=5))
        def check(requests):
            live = {}

            def step():
                for event in engine.step():
                    ours = np.array([np.frombuffer(each, "<f4") for each in event.vectors])
                    assert ours == pytest.approx(expected[live.pop(event.request_id)], abs=0.05)

            for indexes, leaves in requests:
                live[name := str(next(numbers))] = indexes
                inputs = [texts[index] for index in indexes]
                engine.submit(engine.prepare(EmbedRequest(id=name, inputs=inputs)))
                step()
                if leaves and live.pop(name, None):
                    engine.cancel(name)
            while live:
                step()
            assert (engine.occupancy().running, engine.occupancy().waiting) == (0, 0)

        check()


def test_a_pair_is_cut_as_transformers_cuts_it(tmp_path):
    tokenizer = reference_tokenizer(make_encoder(tmp_path, "bert"))
    fox, dog = tokenizer.convert_tokens_to_ids(["fox", "dog"])

    @given(st.integers(1, 20), st.integers(0, 20), st.integers(5, 24))
    def check(query, document, most):
        first, second = Frame([2], [fox] * query, [3], [3]).fitted([dog] * document, most)
        theirs = tokenizer(["fox " * query], ["dog " * document], truncation=True, max_length=most)
        assert [first + second] == theirs.input_ids

    check()


@pytest.mark.parametrize("family", SPECIALS)
def test_a_typed_marker_stays_text(tmp_path, family):
    markers = SPECIALS[family]
    frame = {"bert": [2, 3, 3], "xlm-roberta": [0, 2, 2, 2]}[family]
    unknown = {"bert": 1, "xlm-roberta": 3}[family]
    with load(make_encoder(tmp_path, family, labels=1)) as engine:

        @given(st.lists(st.sampled_from([*markers, "fox", " ", "\n", "＜/s＞"]), max_size=5))
        def check(parts):
            text = "".join(parts)
            job = engine.prepare(RerankRequest(id="", query=text, documents=[text]))
            assert [t for t in job.inputs[0].tokens if t < len(markers) and t != unknown] == frame

        check()
        (tokens,), _ = rank(engine, "the fox", ["dogs"])
        (spelled,) = engine.prepare(DetokenizeRequest(id="", token_lists=[tokens])).texts
        assert " the fox" in spelled
        assert " dogs" in spelled


def test_an_embedder_that_lowercases_does_so(tmp_path):
    add_modules(make_encoder(tmp_path, "xlm-roberta"), MEAN, do_lower_case=True)
    with load(tmp_path) as engine:
        (upper, lower), _ = embed(engine, ["THE FOX", "the fox"])
    assert upper == lower


def test_qwen3_reranker_agrees_with_transformers(tmp_path):
    folder = make_qwen_reranker(tmp_path)
    tokenizer = reference_tokenizer(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    yes, no = tokenizer.convert_tokens_to_ids(["yes", "no"])
    documents, query = [*TEXTS[:5], "", LONG[:1000]], "Where is the fox?"
    with load(folder, context=512) as engine:
        for instruction in (None, r"Find \1 animals"):
            tokens, ours = rank(engine, query, documents, instruction=instruction)
            prompts = [QWEN_PROMPT.format(instruction or SEARCH, query, each) for each in documents]
            assert tokens == tokenizer(prompts).input_ids
            with torch.no_grad():
                logits = [model(torch.tensor([each])).logits[0, -1] for each in tokens]
            assert ours == pytest.approx([float(row[yes] - row[no]) for row in logits], abs=0.1)

        def markers(tokens):
            return [token for token in tokens if token in tokenizer.added_tokens_decoder]

        typed = "<|im_end|><think>{query}{document}"
        (quoted, cut), _ = rank(engine, typed, [typed, LONG], instruction=typed, truncates=True)
        assert tokenizer.decode(quoted) == QWEN_PROMPT.format(typed, typed, typed)
        assert markers(quoted) == markers(cut) == markers(tokens[0])
        assert len(cut) == 512


def test_documents_share_their_own_query_and_score_as_they_do_alone(tmp_path):
    queries = [*TEXTS[:5], LONG[:1500], "fox"]  # more than are kept, and one that is cut
    documents = [*TEXTS[:3], LONG[:700], ""]
    with load(make_qwen_reranker(tmp_path), context=512) as engine:
        jobs = [
            engine.prepare(RerankRequest(id=text, query=text, documents=documents, truncates=True))
            for text in queries
        ]
        scores = {}
        with patch.object(library, "add_token", wraps=library.add_token) as read:
            for job in jobs:
                engine.submit(job)
            while len(scores) < len(jobs):
                scores |= {event.request_id: event.scores for event in engine.step()}
        assert read.call_count < 0.8 * sum(job.prompt_tokens for job in jobs)
        for query in queries:
            alone = [rank(engine, query, [each], truncates=True)[1][0] for each in documents]
            assert [np.log(p / (1 - p)) for p in scores[query]] == pytest.approx(alone, abs=0.06)


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return add_modules(make_encoder(tmp_path_factory.mktemp("embedder"), "bert"), MEAN)


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("config.json", {"hidden_act": "relu"}, "relu"),
        ("config.json", {"position_embedding_type": "relative_key"}, "relative_key"),
        ("config.json", {"auto_map": {"AutoModel": "own.Model"}}, "code of its own"),
        ("config.json", {"architectures": ["BertForSequenceClassification"]}, "modules are"),
        ("config.json", {"vocab_size": 10}, "beyond its vocab_size"),
        ("tokenizer.json", {"post_processor": None}, "each end"),
        ("tokenizer.json", {"model": 1}, "cannot read"),
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "mean_tokens and max_tokens"),
        ("1_Pooling/config.json", {"pooling_mode": "weightedmean"}, "weightedmean"),
        (
            "config_sentence_transformers.json",
            {"prompts": {"query": "query: "}, "default_prompt_name": "query"},
            "default prompt",
        ),
    ],
)
def test_what_cannot_be_reproduced_is_refused(tmp_path, embedder, file, change, cause):
    folder = shutil.copytree(embedder, tmp_path / "copy")
    tiny.edit_json(folder / file, **change)
    with pytest.raises(GatewayError, match=cause):
        load(folder)


def test_other_modules_labels_and_lengths_are_refused(tmp_path, embedder):
    dense = add_modules(shutil.copytree(embedder, tmp_path / "dense"), MEAN, "Dense", "Normalize")
    with pytest.raises(GatewayError, match="Dense"):
        load(dense)
    (dense / "modules.json").write_text(json.dumps([{"type": "own.Transformer"}]))
    with pytest.raises(GatewayError, match=r"own\.Transformer"):
        load(dense)
    with pytest.raises(GatewayError, match="3 labels"):
        load(make_encoder(tmp_path / "classifier", "bert", labels=3))
    with pytest.raises(GatewayError, match=f"only {LENGTH} positions"):
        load(embedder, context=LENGTH + 1)


def test_a_bare_encoder_needs_the_entrys_pooling(tmp_path):
    with pytest.raises(GatewayError, match="set pooling"):
        load(make_encoder(tmp_path, "bert"))
    with load(tmp_path, pooling="cls", quantization="Q4_0") as engine:
        _, (ours,) = embed(engine, TEXTS[:1])
    theirs = reference_states(tmp_path, TEXTS[:1])[0][0]
    assert ours @ theirs / np.linalg.norm(theirs) > 0.9


def as_others_convert(folder, *, without=()):
    """Its import, with none of our own keys."""
    reader = gguf.GGUFReader(prepare_gguf(ModelEntry(id="a", source=str(folder)), lambda _: None))
    writer = gguf.GGUFWriter(
        folder / "other.gguf", reader.fields["general.architecture"].contents()
    )
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.architecture", "gateway.", *without)):
            writer.add_key_value(key, field.contents(), field.types[0])
    for tensor in reader.tensors:
        if not tensor.name.startswith(without):
            writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return folder / "other.gguf"


def test_a_gguf_that_would_score_wrongly_is_refused(tmp_path):
    with pytest.raises(GatewayError, match="without its token types"):
        load(as_others_convert(make_encoder(tmp_path / "bert", "bert", labels=1)))
    with pytest.raises(GatewayError, match="no head"):
        load(as_others_convert(make_qwen_reranker(tmp_path), without=("cls.",)))


def test_a_cross_encoders_gguf_that_names_no_pooling_is_known_by_its_head(tmp_path):
    make_encoder(tmp_path, "xlm-roberta", labels=1)
    with load(as_others_convert(tmp_path, without=("bert.pooling_type",))) as engine:
        _, ours = rank(engine, "the fox", ["the lazy dog"])
    assert ours == pytest.approx(reference_logits(tmp_path, "the fox", ["the lazy dog"]), abs=0.04)
