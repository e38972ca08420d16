"""Chat completions on real llama.cpp, with a tiny random model."""

import math
import shutil
import subprocess

import pytest

from tests.support.material import assert_matches_openai
from tests.support.server import HELLO, error_of, events, joined, user

SEEDED = {"seed": 3, "max_tokens": 40, "ignore_eos": True}


def test_the_sdk_chats_plain_and_streamed(server):
    options = {"model": "tiny", "messages": HELLO, "temperature": 0, "max_completion_tokens": 9}
    plain = server.sdk.chat.completions.create(**options, user="me", service_tier="auto")
    with server.sdk.chat.completions.create(**options, stream=True) as stream:
        text = "".join(chunk.choices[0].delta.content or "" for chunk in stream)
    assert text == plain.choices[0].message.content != ""
    assert (plain.choices[0].finish_reason, plain.usage.completion_tokens) == ("length", 9)
    assert (plain.engine, plain.backend) == ("llama.cpp", plain.meta["backend"])


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl_needs_no_header_and_no_model(server):
    body = '{"messages": [{"role": "user", "content": "Hi"}], "stream": true, "max_tokens": 3}'
    command = ["curl", "-sN", f"{server.url}/v1/chat/completions", "-d", body]
    first, *_, last = events(subprocess.check_output(command, text=True).split("\n"))
    assert (first["model"], last) == ("tiny", "[DONE]")


def test_answers_match_openais_specification(server):
    body = {**SEEDED, "n": 2, "logprobs": True, "top_logprobs": 2}
    assert_matches_openai(server.chat(**body), "CreateChatCompletionResponse")
    for chunk in server.chunks(**body, stream_options={"include_usage": True}):
        assert_matches_openai(chunk, "CreateChatCompletionStreamResponse")
    assert_matches_openai(server.http.get("/v1/models/tiny").json(), "Model")
    assert_matches_openai(server.post(n=0).json()["error"], "Error")


def test_each_choice_streams_as_its_plain_answer(server):
    plain = server.chat(**SEEDED, n=3)
    chunks = server.chunks(**SEEDED, n=3, stream_options={"include_usage": True})
    texts = [choice["message"]["content"] for choice in plain["choices"]]
    assert [joined(chunks, index=index) for index in range(3)] == texts
    assert len(set(texts)) == 3
    assert [joined(chunks, "role", index) for index in range(3)] == ["assistant"] * 3
    assert sum(bool(c["finish_reason"]) for chunk in chunks for c in chunk["choices"]) == 3
    assert [chunk["usage"] for chunk in chunks[:-1]] == [None] * (len(chunks) - 1)
    assert (chunks[-1]["choices"], chunks[-1]["usage"]["completion_tokens"]) == ([], 120)


def test_a_stop_string_may_span_tokens(server, tiny_tokenizer):
    letters = {str(tiny_tokenizer.convert_tokens_to_ids(letter)): 100 for letter in "abcdef"}
    body = {**SEEDED, "logit_bias": letters}
    text = server.text(**body)
    stop = text[10:15]
    choice = server.chat(**body, stop=stop)["choices"][0]
    assert (choice["message"]["content"], choice["finish_reason"]) == (text.split(stop)[0], "stop")
    assert joined(server.chunks(**body, stop=["x", stop])) == text.split(stop)[0]
    assert joined(server.chunks(**body, stop=[text[-3:] + "x"])) == text


def test_logprobs_are_the_models_own_with_true_bytes(server):
    body = {**SEEDED, "logprobs": True, "top_logprobs": 3}
    choice = server.chat(**body)["choices"][0]
    tokens = choice["logprobs"]["content"]
    data = b"".join(bytes(token["bytes"]) for token in tokens)
    assert data.decode(errors="replace") == choice["message"]["content"]
    streamed = [c["logprobs"] for chunk in server.chunks(**body) for c in chunk["choices"]]
    streamed = [token["bytes"] for each in streamed if each for token in each["content"]]
    assert streamed == [token["bytes"] for token in tokens]

    other = server.chat(**body, temperature=0.1, top_k=1)["choices"][0]["logprobs"]["content"][0]
    assert other["logprob"] == pytest.approx(tokens[0]["top_logprobs"][0]["logprob"], abs=0.02)


def test_the_end_token_is_counted_but_not_shown(server, tiny_tokenizer):
    body = {"logit_bias": {tiny_tokenizer.eos_token_id: 100}, "logprobs": True, "max_tokens": 5}
    answer = server.chat(**body)
    choice = answer["choices"][0]
    assert (choice["message"]["content"], choice["logprobs"]["content"]) == ("", [])
    assert (choice["finish_reason"], answer["usage"]["completion_tokens"]) == ("stop", 1)
    assert server.chat(**body, ignore_eos=True)["usage"]["completion_tokens"] == 5


def test_sampling_threshold_drops_improbable_tokens(server):
    def least(**extra):
        answer = server.chat(seed=1, n=64, max_tokens=1, logprobs=True, **extra)
        tokens = [token for each in answer["choices"] for token in each["logprobs"]["content"]]
        return math.exp(min(token["logprob"] for token in tokens))

    assert least() < 0.002
    assert 0.005 <= least(sampling_threshold=0.005) < 0.007
    assert least(extra_body={"sampling_threshold": 0.005}) >= 0.005
    assert least(sampling_threshold=0, extra_body={"sampling_threshold": 0.005}) < 0.002
    assert server.text(**SEEDED, sampling_threshold=0.99) == server.text(**SEEDED, temperature=0)


def test_a_request_overrides_the_entrys_sampling(server):
    def answers(**extra):
        choices = server.chat(model="short", n=3, max_tokens=8, seed=1, **extra)["choices"]
        return len({choice["message"]["content"] for choice in choices})

    assert (answers(), answers(temperature=None), answers(temperature=1)) == (1, 1, 3)


def test_list_content_and_the_developer_role(server):
    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    modern = [{"role": "developer", "content": "Be brief."}, *user(parts)]
    classic = [{"role": "system", "content": "Be brief."}, *user("one\ntwo")]
    server.chat(messages=classic, max_tokens=1)
    usage = server.chat(messages=modern, max_tokens=1)["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] == usage["prompt_tokens"] - 1


def test_the_context_ends_an_answer_and_refuses_a_prompt(server):
    answer = server.chat(model="short", ignore_eos=True, max_tokens=1000)
    assert (answer["choices"][0]["finish_reason"], answer["usage"]["total_tokens"]) == (
        "length",
        64,
    )
    refusal = {"code": "context_length_exceeded", "param": "messages"}
    tokens = server.chat(messages=user("7" * 70), max_tokens=1)["usage"]["prompt_tokens"]
    for stream in (False, True):
        response = server.post(model="short", messages=user("7" * 70), stream=stream)
        message = error_of(response, 400, **refusal)
        assert "64 tokens" in message
        assert f"{tokens} tokens" in message
    error_of(server.post(model="short", messages=user("a " * 10**6)), 400, **refusal)
