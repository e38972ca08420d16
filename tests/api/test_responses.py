import json
from typing import Literal

import pydantic
import pytest

from tests.support.images import data_url, image_file
from tests.support.material import assert_matches_openai
from tests.support.server import HELLO, error_of, events, user

ROUTE = "/v1/responses"
CITY = {"type": "object", "properties": {"city": {"enum": ["Paris"]}}, "required": ["city"]}
WEATHER = {"type": "function", "name": "weather", "parameters": CITY, "strict": True}
GREEDY = {"temperature": 0, "max_output_tokens": 6}


class Place(pydantic.BaseModel):
    city: Literal["Paris", "Tokyo"]


def create(server, **body):
    response = server.http.post(ROUTE, json=GREEDY | body)
    assert response.status_code == 200, response.text
    return response.json()


@pytest.fixture
def thinks_then_calls(tiny_tokenizer):
    bias = {tiny_tokenizer.convert_tokens_to_ids("</think>"): 4}
    choice = {"type": "function", "name": "weather"}
    body = {"model": "xml", "input": "Hi", "tools": [WEATHER], "tool_choice": choice}
    return body | {"logit_bias": bias, "seed": 2}


def test_it_is_the_same_answer_as_a_chat_completion(server):
    messages = [{"role": "system", "content": "Be brief."}, *HELLO]
    chat = server.chat(messages=messages, temperature=0, max_tokens=6)
    response = server.sdk.responses.create(
        model="tiny", instructions="Be brief.", input="Hello", **GREEDY
    )
    assert response.output_text == chat["choices"][0]["message"]["content"]
    assert response.usage.input_tokens == chat["usage"]["prompt_tokens"]
    assert (response.status, response.incomplete_details.reason) == (
        "incomplete",
        "max_output_tokens",
    )
    assert response.meta == chat["meta"]


def test_the_sdk_streams_and_parses(server):
    body = {"model": "tiny", "input": "Where?", "text_format": Place, "temperature": 0}
    parsed = server.sdk.responses.parse(**body).output_parsed
    with server.sdk.responses.stream(**body) as stream:
        seen = list(stream)
        assert stream.get_final_response().output_parsed == parsed
    assert [event.sequence_number for event in seen] == list(range(len(seen)))
    text = "".join(event.delta for event in seen if event.type == "response.output_text.delta")
    assert Place.model_validate_json(text) == parsed


def test_reasoning_and_calls_are_items_that_can_be_sent_back(server, thinks_then_calls):
    first = server.http.post(ROUTE, json=thinks_then_calls).json()
    thought, call = first["output"]
    assert (thought["type"], json.loads(call["arguments"])) == ("reasoning", {"city": "Paris"})
    result = {"call_id": call["call_id"], "output": "Sunny"}
    references = [{"type": "item_reference", "id": item["id"]} for item in first["output"]]
    function = {"name": "weather", "arguments": call["arguments"]}
    turn = {
        "reasoning_content": thought["content"][0]["text"],
        "tool_calls": [{"function": function}],
    }
    chat = [*user("Hi"), {"role": "assistant", **turn}, {"role": "tool", "content": "Sunny"}]
    expected = server.chat(model="xml", messages=chat, max_tokens=1)["usage"]["prompt_tokens"]
    for history in (
        {"input": [result], "previous_response_id": first["id"]},
        {"input": [*user("Hi"), thought, call, result]},
        {"input": [*user("Hi"), *references, result]},
    ):
        assert create(server, model="xml", **history)["usage"]["input_tokens"] == expected


def test_responses_and_their_events_match_the_specification(server, thinks_then_calls):
    wanted = {"format": {"type": "json_schema", "name": "city", "schema": CITY}}
    for body in (thinks_then_calls, {"input": "Hi", "text": wanted, "top_logprobs": 2} | GREEDY):
        assert_matches_openai(server.http.post(ROUTE, json=body).json(), "Response")
        text = server.http.post(ROUTE, json=body | {"stream": True}).text
        for event in events(text.split("\n")):
            assert_matches_openai(event, "ResponseStreamEvent")
            assert f"event: {event['type']}\n" in text
            assert event["meta"]["backend"] == event["backend"]


def test_retrieve_and_delete(server):
    first = create(server, input="One", instructions="Not carried over. " * 20)
    second = create(server, input="Two", previous_response_id=first["id"])
    assert second["usage"]["input_tokens"] < first["usage"]["input_tokens"]
    assert server.http.get(f"{ROUTE}/{second['id']}").json() == second
    server.sdk.responses.delete(first["id"])
    for gone in (first, second, create(server, input="Three", store=False)):
        body = {"input": "a", "previous_response_id": gone["id"]}
        error_of(server.http.post(ROUTE, json=body), 404, param="previous_response_id")


@pytest.fixture
def cut_call(server):
    city = {"city": {"const": "a very long name " * 20}}
    tool = WEATHER | {"parameters": CITY | {"properties": city}}
    body = {"tools": [tool], "tool_choice": "required", "reasoning": {"effort": "none"}}
    response = create(server, model="json", input="Hi", **body, max_output_tokens=80)
    (call,) = response["output"]
    assert call["status"] == "incomplete"
    assert "a very long" in call["arguments"]
    return response


def test_a_call_that_was_cut_off_is_left_out_of_later_turns(server, cut_call):
    (call,) = cut_call["output"]
    reference = {"type": "item_reference", "id": call["id"]}
    expected = create(server, model="json", input=[*user("Hi"), *user("Again")])["usage"]
    for history in (
        {"input": "Again", "previous_response_id": cut_call["id"]},
        {"input": [*user("Hi"), call, *user("Again")]},
        {"input": [*user("Hi"), reference, *user("Again")]},
    ):
        second = create(server, model="json", **history)
        assert second["usage"]["input_tokens"] == expected["input_tokens"]
        create(server, model="json", input="More", previous_response_id=second["id"])


def test_a_call_that_was_cut_off_stays_without_arguments_if_it_is_answered(server, cut_call):
    (call,) = cut_call["output"]
    result = {"call_id": call["call_id"], "output": "The arguments were not valid."}
    empty = call | {"arguments": "{}", "status": "completed"}
    expected = create(server, model="json", input=[*user("Hi"), empty, result])["usage"]
    second = create(server, model="json", input=[result], previous_response_id=cut_call["id"])
    assert second["usage"]["input_tokens"] == expected["input_tokens"]


def test_an_image_is_input(server):
    image = {"type": "input_image", "image_url": data_url(image_file())}
    plain, seen = (create(server, model="xml", input=user(parts)) for parts in ([], [image]))
    assert seen["usage"]["input_tokens"] - plain["usage"]["input_tokens"] > 2


def test_hosted_tools_are_left_out_and_namespaces_are_called(server):
    namespace = {"type": "namespace", "name": "sky", "description": "", "tools": [WEATHER]}
    tools, plain = [{"type": "web_search"}, namespace], {"reasoning": {"effort": "none"}}
    body = {"model": "json", "input": "Hi", "tools": tools, "max_output_tokens": 200, **plain}
    response = create(server, **body, tool_choice={"type": "function", "name": "weather"})
    assert response["meta"]["ignored_tools"] == ["web_search"]
    assert [(item["namespace"], item["name"]) for item in response["output"]] == [
        ("sky", "weather")
    ]
    namespace["description"] = "All about the sky."
    assert create(server, **body)["usage"]["input_tokens"] > response["usage"]["input_tokens"]
    assert create(server, input="Hi", tools=tools[:1])["meta"]["ignored_tools"] == ["web_search"]
    assert create(server, input="Hi", tools=tools[:1] * 65)["meta"]["ignored"] == ["tools[*]"]


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"input": ""}, "input"),
        ({"input": []}, "input"),
        ({"input": "a" * 10**6}, "input"),
        ({"input": [{"role": "user"}]}, "input[0].content"),
        ({"input": [{"type": "web_search_call"}]}, "input[0].type"),
        ({"input": user([{"type": "input_file"}])}, "input[0].content[0]"),
        ({"background": True}, "background"),
        ({"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}}, "tool_choice"),
        ({"tools": [{"type": "web_search"}], "tool_choice": "required"}, "tool_choice"),
        ({"sampling_threshold": 1}, "sampling_threshold"),
    ],
)
def test_bad_input_is_a_400_that_names_it(server, body, param):
    error_of(server.http.post(ROUTE, json={"input": "a", "stream": True} | body), 400, param=param)


def test_reasoning_is_its_own_summary(server, thinks_then_calls):
    lines = server.http.post(ROUTE, json=thinks_then_calls | {"stream": True}).text.split("\n")
    seen = list(events(lines))
    thought = seen[-1]["response"]["output"][0]
    deltas = [e["delta"] for e in seen if e["type"] == "response.reasoning_summary_text.delta"]
    assert "".join(deltas) == thought["summary"][0]["text"] == thought["content"][0]["text"] != ""


@pytest.fixture
def with_every_item(server):
    image = {"type": "input_image", "image_url": data_url(image_file())}
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Hi"}, image]},
        {"id": "same", "summary": [{"type": "summary_text", "text": "Hm"}]},
        {"id": "same", "role": "assistant", "content": "Wait."},
        {"name": "weather", "call_id": "a", "arguments": {"city": "Paris"}},
        {"call_id": "a", "output": "Sunny"},
    ]
    return create(server, model="xml", input=items)["id"]


def test_input_items_are_listed_newest_first(server, with_every_item):
    listed = list(server.sdk.responses.input_items.list(with_every_item, limit=2))
    kinds = ["message", "reasoning", "message", "function_call", "function_call_output"]
    assert [item.type for item in listed] == kinds[::-1]
    assert (listed[0].output, listed[1].arguments) == ("Sunny", '{"city": "Paris"}')
    error_of(server.http.get(f"{ROUTE}/resp_absent/input_items"), 404)


def test_input_tokens_are_counted_as_the_response_counts_them(server):
    first = create(server, model="json", input="Hi")
    body = {"model": "json", "input": "And?", "instructions": "Be brief.", "tools": [WEATHER]}
    body |= {"previous_response_id": first["id"]}
    counted = server.sdk.responses.input_tokens.count(**body)
    assert counted.input_tokens == create(server, **body)["usage"]["input_tokens"]
