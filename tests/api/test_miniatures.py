"""Miniature Qwen models, with the real architectures and templates, and a few scripted answers."""

import base64
import json

import pytest

from tests.support.answers import outcome
from tests.support.material import FOLDER, assert_matches_openai, material
from tests.support.server import serve, user

EXPECTED = FOLDER / "models/expected.json"
CASES = json.loads(EXPECTED.read_text()) if EXPECTED.exists() else []
MODELS = ["mini-qwen3", "mini-qwen3vl", "mini-qwen35"]


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    folder = material("models")
    models = [{"id": name, "source": folder / f"{name}.gguf", "threads": 1} for name in MODELS]
    for entry in models[1:]:
        entry["mmproj"] = folder / f"mmproj-{entry['id']}.gguf"
    with serve(tmp_path_factory.mktemp("qwen"), models) as server:
        yield server


def filled(value):
    match value:
        case "tools.json":
            return json.loads(material("models/tools.json").read_text())
        case str() if value.startswith("images/"):
            data = base64.b64encode(material(f"models/{value}").read_bytes()).decode()
            return f"data:image/png;base64,{data}"
        case list():
            return [filled(item) for item in value]
        case dict():
            return {key: filled(item) for key, item in value.items()}
    return value


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("stream", [False, True])
def test_every_scripted_answer(qwen, model, stream):
    for case in (case for case in CASES if model in case["models"]):
        body = filled(case["request"]) | {"model": model, "temperature": 0, "max_tokens": 160}
        got = outcome(qwen, stream, **body)
        for call in got["calls"]:
            call["arguments"] = json.loads(call["arguments"])
        assert {key: got[key] for key in case["expect"]} == case["expect"], case["name"]


@pytest.mark.parametrize("model", ["mini-qwen3", "mini-qwen35"])
def test_thinking_and_calls_are_counted_and_match_the_specification(qwen, model):
    body = {"model": model, "tools": filled("tools.json"), "temperature": 0, "logprobs": True}
    body["messages"] = user("What is the weather in Tokyo?")
    answer = qwen.chat(**body)
    assert_matches_openai(answer, "CreateChatCompletionResponse")
    usage = answer["usage"]
    assert 6 <= usage["completion_tokens_details"]["reasoning_tokens"] <= 10
    assert len(answer["choices"][0]["logprobs"]["content"]) == usage["completion_tokens"] - 1
    for chunk in qwen.chunks(**body):
        assert_matches_openai(chunk, "CreateChatCompletionStreamResponse")


def test_a_third_turn_on_the_hybrid_is_mostly_cached(qwen):
    messages, usages = [{"role": "system", "content": "Always be very polite. " * 200}], []
    for question in ("Say hello.", "Count to ten.", "Say hello."):
        messages += user(question)
        answer = qwen.chat(model="mini-qwen35", messages=messages, max_tokens=20, temperature=0)
        messages.append(
            {"role": "assistant", "content": answer["choices"][0]["message"]["content"]}
        )
        usages.append(answer["usage"])
    cached = usages[2]["prompt_tokens_details"]["cached_tokens"]
    assert cached >= 0.9 * usages[1]["prompt_tokens"] > 900


def test_capabilities_are_found_from_the_files(qwen):
    for model in MODELS:
        qwen.http.post(f"/v1/models/{model}/load")
    listed = [set(each["capabilities"]) for each in qwen.http.get("/v1/models").json()["data"]]
    assert [each & {"vision", "tools", "reasoning"} for each in listed] == [
        {"tools", "reasoning"},
        {"tools", "vision"},
        {"tools", "reasoning", "vision"},
    ]
