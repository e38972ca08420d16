"""Anthropic's SDK, through real llama.cpp."""

import base64
import json
import re
from typing import Literal

import anthropic
import jsonschema
import pydantic
import pytest

from tests.support.images import image_file
from tests.support.messages import client_of, post, refusal_of
from tests.support.server import HELLO, events, user

EITHER_WAY = pytest.mark.parametrize("stream", [False, True])
CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Tokyo"]}},
    "required": ["city"],
}
WEATHER = {
    "name": "weather",
    "input_schema": CITY | {"additionalProperties": False},
    "strict": True,
}
CALL = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {"city": "Paris"}}
PNG = base64.b64encode(image_file()).decode()
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
NO_THINKING = {"thinking": {"type": "disabled"}}
GREEDY = {"temperature": 0, "ignore_eos": True}


@pytest.fixture(scope="module")
def sdk(server):
    with client_of(server) as client:
        yield client


def ask(sdk, stream, extra=GREEDY, **body):
    body = {"model": "tiny", "messages": HELLO, "max_tokens": 24, "extra_body": extra} | body
    if not stream:
        return sdk.messages.create(**body)
    with sdk.messages.stream(**body) as answer:
        return answer.get_final_message()


def prompt_tokens(message):
    usage = message.usage
    return usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens


def after_call(*content, **fields):
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": list(content), **fields}
    return [*HELLO, {"role": "assistant", "content": [CALL]}, *user([result])]


@EITHER_WAY
def test_an_answer_is_the_one_that_chat_gives(server, sdk, stream):
    message = ask(sdk, stream, system="Be brief.", extra=GREEDY | {"preferred_backend": "cuda"})
    history = [{"role": "system", "content": "Be brief."}, *HELLO]
    chat = server.chat(model="tiny", messages=history, max_tokens=24, **GREEDY)
    assert [block.text for block in message.content] == [chat["choices"][0]["message"]["content"]]
    assert (message.stop_reason, message.usage.output_tokens) == ("max_tokens", 24)
    assert prompt_tokens(message) == chat["usage"]["prompt_tokens"]
    assert message.backend == message.meta["backend"] == chat["backend"]
    assert message.meta["preferred_backend"] == "cuda"


def test_a_threshold_near_one_leaves_the_best_token(sdk):
    sampled = ask(sdk, False, extra={"sampling_threshold": 0.99, "ignore_eos": True})
    assert sampled.content == ask(sdk, False).content


def test_a_stream_names_its_events_and_their_backend(server):
    thinking = {"type": "enabled", "budget_tokens": 5}
    response = post(server, model="xml", stream=True, max_tokens=30, thinking=thinking, **GREEDY)
    sent = list(events(response.text.split("\n")))
    assert re.findall("^event: (.*)", response.text, re.M) == [each["type"] for each in sent]
    steps = " ".join(each.get("delta", {}).get("type", each["type"]) for each in sent)
    assert re.fullmatch(
        "message_start content_block_start (thinking_delta )+signature_delta content_block_stop "
        "content_block_start (text_delta )+content_block_stop message_delta message_stop",
        steps,
    )
    assert {(each["backend"], each["meta"]["backend"]) for each in sent} == {("cpu", "cpu")}
    assert sent[0]["message"]["usage"]["input_tokens"] > 0
    assert response.headers["request-id"]


@EITHER_WAY
def test_a_stop_sequence_is_named(sdk, stream):
    text = ask(sdk, False).content[0].text
    stop = re.findall(r"[ -~]{2}", text[3:])[0]
    message = ask(sdk, stream, stop_sequences=["never written", stop])
    assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", stop)
    assert message.content[0].text == text[: text.index(stop)]


def test_an_answer_says_whether_the_model_or_the_context_ended_it(sdk, tiny_tokenizer):
    ended = ask(sdk, True, extra={"logit_bias": {tiny_tokenizer.eos_token_id: 100}})
    assert (ended.stop_reason, ended.content) == ("end_turn", [])
    full = ask(sdk, True, model="short", max_tokens=128_000)
    assert full.stop_reason == "model_context_window_exceeded"


@EITHER_WAY
def test_thinking_keeps_its_budget_and_can_be_given_back(sdk, stream):
    asked = {"model": "xml", "thinking": {"type": "enabled", "budget_tokens": 6}}
    message = ask(sdk, stream, max_tokens=30, **asked)
    thought, said = message.content
    assert thought.thinking
    assert thought.signature
    assert message.usage.output_tokens_details.thinking_tokens == 6

    def count(*content):
        history = [*HELLO, {"role": "assistant", "content": list(content)}, *HELLO]
        return sdk.messages.count_tokens(messages=history, **asked).input_tokens

    assert count(thought, said) > count(said)
    plain = ask(sdk, stream, model="xml", **NO_THINKING)
    assert [block.type for block in plain.content] == ["text"]


@EITHER_WAY
@pytest.mark.parametrize("model", ["json", "xml"])
def test_a_forced_call_fits_its_schema_and_its_result_is_taken(sdk, stream, model):
    asked = {"model": model, "tools": [WEATHER], "extra": {"seed": 1}, **NO_THINKING}
    choice = {"type": "tool", "name": "weather"}
    message = ask(sdk, stream, tool_choice=choice, max_tokens=300, **asked)
    (call,) = message.content
    assert (message.stop_reason, call.name) == ("tool_use", "weather")
    jsonschema.validate(call.input, CITY)
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "Sunny"}
    history = [*HELLO, {"role": "assistant", "content": message.content}, *user([result])]
    later = ask(sdk, stream, messages=history, max_tokens=1, **asked)
    assert prompt_tokens(later) > prompt_tokens(message)


def test_a_call_that_is_cut_off_says_so(sdk):
    asked = {"model": "json", "tools": [WEATHER], "tool_choice": {"type": "any"}, **NO_THINKING}
    one = {"tool_choice": {"type": "any", "disable_parallel_tool_use": True}}
    whole = ask(sdk, False, {"seed": 1}, max_tokens=300, **asked | one)
    cut = ask(sdk, False, {"seed": 1}, max_tokens=whole.usage.output_tokens - 8, **asked | one)
    assert (cut.stop_reason, cut.content[0].input) == ("max_tokens", {})


def test_the_sdk_parses_a_structured_answer(sdk):
    class Trip(pydantic.BaseModel):
        city: Literal["Paris", "Tokyo"]
        by_train: bool

    message = sdk.messages.parse(
        model="json", messages=HELLO, max_tokens=300, output_format=Trip, **NO_THINKING
    )
    assert isinstance(message.parsed_output, Trip)


@EITHER_WAY
def test_a_prefill_is_carried_on(server, sdk, stream):
    message = ask(sdk, stream, messages=[*HELLO, {"role": "assistant", "content": "The quick"}])
    prompt = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\nThe quick"
    body = {"model": "tiny", "prompt": prompt, "max_tokens": 24, **GREEDY}
    raw = server.http.post("/v1/completions", json=body).json()
    assert message.content[0].text == raw["choices"][0]["text"]


def test_a_model_that_does_not_think_names_what_it_left_out(sdk):
    enabled = ask(sdk, False, thinking={"type": "enabled", "budget_tokens": 1024})
    assert "thinking" in enabled.meta["ignored"]
    assert ask(sdk, True, output_config={"effort": "high"}).meta["ignored"] == [
        "output_config.effort"
    ]
    assert "ignored" not in ask(sdk, False, **NO_THINKING).meta


@pytest.mark.parametrize(
    "asked",
    [
        {"system": [{"type": "text", "text": "Be brief."}], "tools": [WEATHER]},
        {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}},
        {"thinking": {"type": "enabled", "budget_tokens": 0}},
        {"tools": [WEATHER], "tool_choice": {"type": "none"}},
        {"messages": user([IMAGE, {"type": "text", "text": "What is it?"}])},
        {"messages": after_call(IMAGE, is_error=True), "tools": [WEATHER]},
        {"messages": [*HELLO, {"role": "assistant", "content": "Well,"}], **NO_THINKING},
    ],
)
def test_a_count_is_what_the_real_call_reports(sdk, asked):
    asked = {"model": "xml", "messages": HELLO} | asked
    counted = sdk.messages.count_tokens(**asked)
    assert counted.input_tokens == prompt_tokens(ask(sdk, False, max_tokens=1, **asked))
    assert counted.meta["backend"] == "cpu"


def test_no_tokens_at_all_only_fills_the_cache(sdk):
    asked = {"system": "Read this ahead of time. " * 10}
    warming = ask(sdk, False, max_tokens=0, **asked)
    assert (warming.content, warming.usage.output_tokens) == ([], 0)
    assert ask(sdk, False, **asked).usage.cache_read_input_tokens > prompt_tokens(warming) - 5


def test_a_coding_agents_turns_are_served_from_the_cache(sdk):
    def turn(stamp, messages):
        billing = (
            f"x-anthropic-billing-header: cc_version=2.1.{stamp}; cc_entrypoint=cli; cch={stamp};"
        )
        rules = {"type": "text", "text": "You write code.", "cache_control": {"type": "ephemeral"}}
        with sdk.beta.messages.stream(
            model="json",
            max_tokens=128_000,
            system=[{"type": "text", "text": billing}, rules],
            messages=messages,
            tools=[{"type": "web_search_20250305", "name": "web_search"}, WEATHER],
            thinking={"type": "adaptive"},
            output_config={"effort": "high"},
            context_management={"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
            metadata={"user_id": json.dumps({"device_id": "f" * 300})},
            stop_sequences=list("etaoin"),
            betas=["context-management-2025-06-27"],
            extra_body={"seed": 1},
        ) as answer:
            return answer.get_final_message()

    first = turn("a5145", HELLO)
    reminder = {"role": "system", "content": "The date has changed."}
    second = turn("0be72", [*after_call({"type": "text", "text": "Sunny"}), reminder])
    assert second.meta["ignored"] == ["context_management", "tools[0]"]
    assert second.usage.cache_read_input_tokens >= prompt_tokens(first) - 2
    assert second.usage.input_tokens < prompt_tokens(first)


def test_a_long_history_is_truncated_on_request(server):
    history = [*HELLO, {"role": "assistant", "content": "Hi"}] * 8 + HELLO
    too_long = post(server, model="short", messages=history)
    assert refusal_of(too_long, 400).startswith("prompt is too long")
    cut = post(server, model="short", messages=history, truncation="auto")
    assert cut.json()["meta"]["truncated_messages"] > 0


def block(**fields):
    return {"messages": user([fields])}


PDF = {"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="}
FIRST = "messages[0].content[0]"


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"max_tokens": None}, "max_tokens"),
        ({"messages": []}, "messages"),
        ({"messages": HELLO * 8193}, "messages"),
        ({"messages": [{"role": "assistant", "content": ""}]}, "messages"),
        ({"messages": user([{"type": "tool_result", "tool_use_id": ""}] * 1000) * 9}, "messages"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        ({"messages": [{"role": "tool", "content": "a"}]}, "messages[0].role"),
        ({"messages": user([{"type": "text", "text": "a"}] * 1025)}, "messages[0].content"),
        ({"messages": user([3])}, FIRST),
        (block(type="text"), f"{FIRST}.text"),
        (block(type=["text"]), f"{FIRST}.type"),
        (block(type="audio"), FIRST),
        (block(**CALL), FIRST),
        (block(type="document", source=PDF), f"{FIRST}.source"),
        (block(type="image", source={"type": "file", "file_id": "a"}), f"{FIRST}.source.type"),
        (block(type="image", source={"type": "base64", "data": "YWJj"}), FIRST),
        (block(type="image", source={"type": "url", "url": "http://localhost:1/a"}), FIRST),
        (block(**IMAGE) | {"model": "tiny"}, FIRST),
        ({"system": [IMAGE]}, "system[0]"),
        ({"messages": after_call()[:2]}, "messages[1]"),
        ({"messages": after_call(tool_use_id="other")}, "messages[2].content[0]"),
        (
            {
                "messages": [*HELLO, {"role": "assistant", "content": "a"}],
                "tools": [WEATHER],
                "tool_choice": {"type": "any"},
            },
            "messages[1]",
        ),
        ({"tools": [{"name": "a"}]}, "tools[0].input_schema"),
        ({"tools": [{"name": "a", "input_schema": {"type": "string"}}]}, "tools[0].input_schema"),
        ({"tools": [WEATHER] * 513}, "tools"),
        ({"tool_choice": {"type": "any"}}, "tool_choice"),
        ({"tool_choice": {"type": "tool"}}, "tool_choice.name"),
        ({"tools": [WEATHER], "tool_choice": {"type": "tool", "name": "a"}}, "tool_choice"),
        ({"stop_sequences": ["a"] * 33}, "stop_sequences"),
        ({"thread": {"type": "create"}}, "thread"),
        (
            {"output_config": {"format": {"type": "json_schema", "schema": {"uniqueItems": True}}}},
            "output_config.format",
        ),
    ],
)
def test_a_refusal_names_its_field(server, body, param):
    response = post(server, stream=True, **{"model": "xml"} | body)
    assert param in refusal_of(response, 400, param=param)


def test_failures_outside_the_route_have_anthropics_body(server, sdk):
    with pytest.raises(anthropic.NotFoundError) as unknown:
        ask(sdk, False, model="absent")
    assert unknown.value.body["error"]["type"] == "not_found_error"
    assert unknown.value.request_id.startswith("req_")
    refusal_of(post(server, "/batches"), 404, "not_found_error")
    refusal_of(server.http.get("/v1/messages"), 405)
    refusal_of(server.http.post("/v1/messages", content="{"), 400, code="invalid_json")
    refusal_of(post(server, unknown=[{}] * 150_001), 413, "request_too_large")
    refusal_of(post(server, headers={"origin": "https://page.example"}), 403, "permission_error")
