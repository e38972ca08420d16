import shutil
import signal
import subprocess
import sys

import numpy as np
import openai
import psutil
import pytest

import gateway
from gateway.engines.classifier.folder import MANIFEST, NGRAMS, Manifest
from gateway.engines.classifier.ngrams import HASHINGS, NgramModel
from tests.support.encoder import AD, PLAIN, make_encoder
from tests.support.material import assert_matches_openai
from tests.support.server import echo_entry, error_of, serve, user, wait_until, write_config

BUILTIN = {"id": "ads", "engine": "classifier", "source": "builtin:ads"}


def filtered(folder, mode, chat=None, classifier=BUILTIN):
    models = [classifier, chat or echo_entry(folder, "echo"), echo_entry(folder, "cold")]
    return serve(folder, models, moderation={"model": "ads", "mode": mode})


@pytest.fixture(scope="module")
def scoring(tmp_path_factory):
    with filtered(tmp_path_factory.mktemp("scoring"), "score") as server:
        yield server


@pytest.fixture(scope="module")
def blocking(tmp_path_factory, tiny_checkpoint):
    chat = {"id": "tiny", "source": tiny_checkpoint, "threads": 1}
    with filtered(tmp_path_factory.mktemp("blocking"), "block", chat) as server:
        yield server


def asking(mode):
    return {"model": "omni-moderation-latest", "policy": {"input": {"mode": mode}}}


def test_a_text_gets_one_score_everywhere(scoring):
    answer = scoring.sdk.chat.completions.create(model="echo", messages=user(PLAIN) + user(AD))
    assert answer.moderation.output.code == "not_evaluated"
    results = answer.moderation.input.results
    assert [result.flagged for result in results] == [False, True]
    scores = [result.category_scores["ad"] for result in results]

    moderated = scoring.sdk.moderations.create(input=[PLAIN, AD], model="omni-moderation-latest")
    assert [result.category_scores.ad for result in moderated.results] == scores
    assert moderated.results[1].categories.hate is False
    assert scoring.http.post("/predict", json={"texts": [PLAIN, AD]}).json()["results"] == [
        {"label": label, "probs": [p, 1 - p]}
        for label, p in zip(["normal", "ad"], scores, strict=True)
    ]


def test_only_a_streams_first_chunk_has_the_verdict(blocking):
    first, *rest = blocking.chunks(messages=user(PLAIN), n=2, max_tokens=3)
    assert first["moderation"]["input"]["results"][0]["flagged"] is False
    assert not any("moderation" in chunk for chunk in rest)


def test_answers_match_openais_specification(scoring):
    assert_matches_openai(scoring.chat(messages=user(AD)), "CreateChatCompletionResponse")
    moderated = scoring.http.post("/v1/moderations", json={"input": [{"type": "text", "text": AD}]})
    assert_matches_openai(moderated.json(), "CreateModerationResponse")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        AD,
        f"{PLAIN} " * 100 + AD,
        "\u200b".join(AD),
        AD.translate({c: c + 0xFEE0 for c in range(33, 127)}),
    ],
    ids=["plain", "at the end", "zero-width", "full-width"],
)
def test_an_ad_is_refused_before_the_model_loads(blocking, text, stream):
    response = blocking.post(model="cold", messages=user(text), stream=stream)
    error_of(response, 400, code="content_filter")
    assert blocking.sessions("cold") == []


def assistant(content, **fields):
    return [{"role": "assistant", "content": content, **fields}]


def test_a_turn_that_was_answered_is_not_read_again(blocking):
    answer = blocking.chat(messages=user(AD) + assistant("No.") + user(PLAIN), max_tokens=1)
    assert len(answer["moderation"]["input"]["results"]) == 1
    answer = blocking.chat(messages=[{"role": "system", "content": AD}], max_tokens=1)
    assert answer["moderation"]["input"]["code"] == "not_evaluated"


@pytest.mark.parametrize(
    "after",
    [
        assistant(""),
        assistant(None),
        assistant("Sure,"),
        assistant("Sure") + user(" \u200b"),
        assistant("") + user(PLAIN),
        [*assistant(None, tool_calls=[{"function": {"name": "f"}}]), {"role": "tool"}],
        [{"role": "system", "content": "Be brief."}],
    ],
)
def test_nothing_after_the_last_user_turn_hides_it(blocking, after):
    messages = user(PLAIN) + assistant("Yes.") + user(AD) + after
    error_of(blocking.post(messages=messages), 400, code="content_filter", flagged=[2])


@pytest.mark.parametrize(
    ("route", "field", "value"),
    [
        ("chat/completions", "messages", user(PLAIN) + user(AD) + user(PLAIN) + user(AD)),
        ("responses", "input", user(PLAIN) + user(AD) + user(PLAIN) + user(AD)),
        ("completions", "prompt", [PLAIN, AD, PLAIN, AD]),
    ],
)
def test_a_refusal_says_what_to_drop(blocking, route, field, value):
    body = {"model": "tiny", "instructions": "Be brief.", field: value}
    error_of(blocking.http.post(f"/v1/{route}", json=body), 400, flagged=[1, 3])


def test_a_request_can_tighten_the_policy_and_not_loosen_it(scoring, blocking, server):
    error_of(
        scoring.post(messages=user(AD), moderation=asking("block")), 400, code="content_filter"
    )
    error_of(
        blocking.post(messages=user(AD), moderation=asking("score")), 400, code="content_filter"
    )
    error_of(server.post(moderation=asking("block")), 400, param="moderation")
    output = {"model": "ads", "policy": {"output": {"mode": "block"}}}
    error_of(scoring.post(moderation=output), 400, code="unsupported_parameter")


@pytest.mark.parametrize(
    ("texts", "named"), [([], "1"), ("hi", "list"), (["a"] * 129, "128"), (["a" * 20_001], "20000")]
)
def test_limits_are_named(scoring, texts, named):
    assert named in error_of(scoring.http.post("/predict", json={"texts": texts}), 400)


def test_a_model_of_the_wrong_kind_is_refused(scoring):
    error_of(scoring.post(model="ads"), 400, param="model")
    with pytest.raises(openai.BadRequestError):
        scoring.sdk.moderations.create(input=AD, model="echo")


def test_health_describes_the_classifier(scoring):
    expected = {
        "pid": scoring.process.pid,
        "model": "ads",
        "labels": ["ad", "normal"],
        "stages": ["ngrams"],
    }
    assert scoring.http.get("/health").json().items() >= expected.items()


@pytest.mark.parametrize("mode", ["score", "block"])
def test_nothing_passes_as_checked_when_the_classifier_is_down(tmp_path, mode):
    source = shutil.copytree(
        f"{gateway.__path__[0]}/engines/classifier/builtin_ads", tmp_path / "ads"
    )
    with filtered(tmp_path, mode, classifier=BUILTIN | {"source": source}) as server:
        shutil.rmtree(source)
        psutil.Process(server.sessions("ads")[0]["pid"]).kill()
        wait_until(lambda: not server.sessions("ads"))
        if mode == "block":
            error_of(server.post(), 503, code="moderation_unavailable")
        else:
            assert server.chat()["moderation"]["input"]["code"] == "moderation_unavailable"


@pytest.mark.parametrize("options", [{"head": False}, {}])
def test_an_unusable_checkpoint_stops_the_start(tmp_path, options):
    source = make_encoder(tmp_path / "weights", labels=("ham", "spam"), **options)
    write_config(tmp_path, [BUILTIN | {"source": source}], moderation={"model": "ads"})
    command = [sys.executable, "-m", "gateway", "serve", "--port", "0"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 1
    assert "ham, spam" in ended.stderr
    assert "Traceback" not in ended.stderr


def test_every_route_is_screened_even_when_an_ad_comes_as_tokens(blocking):
    tokens = blocking.http.post("/tokenize", json={"prompt": AD}).json()["tokens"]
    before = blocking.metric("gateway_moderation_verdicts_total", verdict="blocked", model="ads")
    for route, field, value in [
        ("responses", "input", AD),
        ("completions", "prompt", [PLAIN, AD]),
        ("completions", "prompt", tokens),
        ("embeddings", "input", AD),
    ]:
        response = blocking.http.post(f"/v1/{route}", json={"model": "tiny", field: value})
        error_of(response, 400, code="content_filter", param=field)
    assert blocking.metric("gateway_moderation_verdicts_total", verdict="blocked") == before + 4
    served = blocking.sdk.responses.create(model="tiny", input=PLAIN, max_output_tokens=1)
    assert served.moderation.input.flagged is False


def constant_classifier(folder, logit):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    NgramModel(np.zeros(HASHINGS[1].size, np.float32), logit).save(folder / NGRAMS)
    (folder / MANIFEST).write_text(Manifest(version=1, held_out=0, band=(0, 1)).model_dump_json())
    return {"id": folder.name, "engine": "classifier", "source": str(folder)}


def test_behaviour_raises_a_doubtful_score_and_is_named(tmp_path):
    models = [constant_classifier(tmp_path / "unsure", 0.4), echo_entry(tmp_path, "echo")]
    with serve(tmp_path, models, moderation={"model": "unsure"}) as server:
        answers = [server.chat(messages=user(PLAIN), user=name) for name in "abc"]
    results = [answer["moderation"]["input"]["results"][0] for answer in answers]
    assert [result["flagged"] for result in results] == [False, False, True]
    assert results[2]["stages"] == ["ngrams", "repeated"]


def test_a_requests_own_classifier_cannot_clear_a_flag(tmp_path):
    models = [BUILTIN, constant_classifier(tmp_path / "mild", -9), echo_entry(tmp_path, "echo")]
    with serve(tmp_path, models, moderation={"model": "ads"}) as server:
        verdict = server.chat(messages=user(AD), moderation={"model": "mild"})["moderation"]
        assert verdict["input"]["results"][0]["flagged"]


def test_sighup_loads_a_retrained_classifier_where_only_one_fits(tmp_path):
    models = [constant_classifier(tmp_path / "mine", -9)]
    with serve(tmp_path, models, moderation={"model": "mine"}, memory_limit="100MB") as server:

        def label():
            return server.http.post("/predict", json={"texts": ["a"]}).json()["results"][0]["label"]

        assert label() == "normal"
        constant_classifier(tmp_path / "mine", 9)
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: label() == "ad")


def test_the_log_says_why_a_request_was_refused(blocking):
    error_of(blocking.post(messages=user(AD)), 400)
    wait_until(lambda: "content_filter" in blocking.log.read_text())
