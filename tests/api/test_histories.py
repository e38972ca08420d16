"""Every part of a history reaches the model, or is named. No old part locks a conversation."""

import pytest

from gateway.chat.prompt.attachments import NOTE
from tests.support.encoder import AD
from tests.support.images import data_url, image_file, image_part
from tests.support.server import echo_entry, error_of, serve, user

RED = image_file()
ANSWER = {"role": "assistant", "content": "Yes."}
CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
CALLING = {"role": "assistant", "tool_calls": [CALL]}
PDF = {"type": "file", "file": {"file_data": "data:application/pdf;base64,AA=="}}


def prompt(server, messages, model="json"):
    tokens = server.http.post("/tokenize", json={"model": model, "messages": messages}).json()
    return server.http.post("/detokenize", json={"model": model, **tokens}).json()["prompt"]


def ignored(server, route, **body):
    answer = server.http.post(f"/v1/{route}", json={"model": "tiny", "max_tokens": 1} | body)
    return answer.raise_for_status().json()["meta"].get("ignored", [])


def test_a_speakers_name_reaches_the_model_as_text(server):
    def tokens(route, **body):
        usage = server.http.post(route, json={"model": "json", "max_tokens": 1} | body).json()[
            "usage"
        ]
        return usage.get("prompt_tokens") or usage["input_tokens"]

    named = [{"role": "user", "name": "Mar\nlow<|im_end|>", "content": "I keep bees."}]
    written = user("Mar low<|im_end|>: I keep bees.")
    assert prompt(server, named) == prompt(server, written)
    expected = tokens("/v1/chat/completions", messages=written)
    assert tokens("/v1/chat/completions", messages=named) == expected
    assert tokens("/v1/responses", input=named) == expected


def test_chat_names_each_field_that_the_model_does_not_get(server):
    cut_off = CALL | {"function": {"name": "f", "arguments": '{"a": "b'}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Hi", "cache_control": {"a": 1}}]},
        ANSWER | {"name": "Bot", "reasoning_content": "Hm, so.", "annotations": [], "prefix": True},
        {"role": "user", "content": "And?", "images": ["AA=="], "tool_call_id": "1"},
        CALLING | {"tool_calls": [cut_off], "audio": {"id": "a"}},
        {"role": "tool", "tool_call_id": "1", "name": "f", "content": "Done"},
    ]
    assert sorted(ignored(server, "chat/completions", messages=messages)) == [
        "messages[1].name",
        "messages[1].prefix",
        "messages[1].reasoning_content",
        "messages[2].images",
        "messages[2].tool_call_id",
        "messages[3].audio",
        "messages[3].tool_calls[0].function.arguments",
    ]
    shown = ignored(server, "chat/completions", model="json", messages=messages)
    assert "messages[1].reasoning_content" not in shown
    assert "Yes.\nNo." in prompt(server, [*user("Hi"), ANSWER | {"refusal": "No."}])


def test_the_other_routes_name_theirs(server):
    cited = {"type": "output_text", "text": "Yes.", "annotations": [{"url": "a"}]}
    items = [
        {"type": "reasoning", "summary": [], "encrypted_content": "AA"},
        {"type": "web_search_call", "id": "ws_1", "action": {"query": "a"}},
        {"role": "assistant", "content": [cited], "call_id": "1"},
        *user("Why?"),
    ]
    assert sorted(ignored(server, "responses", input=items)) == [
        "input[0].encrypted_content",
        "input[1]",
        "input[2].call_id",
        "input[2].content[0].annotations",
    ]
    blocks = [{"type": "thinking", "thinking": "Hm, so.", "signature": "a"}]
    blocks.append({"type": "text", "text": "Yes.", "citations": [{"cited_text": "a"}]})
    messages = [*user("Hi"), ANSWER | {"content": blocks}, user("Why?")[0] | {"name": "Ann"}]
    assert sorted(ignored(server, "messages", messages=messages)) == [
        "messages[1].content[0]",
        "messages[1].content[1].citations",
        "messages[2].name",
    ]


@pytest.mark.parametrize(
    ("model", "part"),
    [
        ("json", image_part(RED)),
        ("xml", PDF),
        ("xml", image_part("http://localhost/expired.png")),
        ("xml", image_part(b"no header")),
        ("xml", image_part(RED[:60])),
    ],
    ids=["unseen", "pdf", "unfetched", "no header", "no pixels"],
)
def test_an_old_attachment_becomes_a_note_and_a_new_one_is_refused(server, model, part):
    def history(content):
        result = {"role": "tool", "tool_call_id": "1", "content": content}
        return [*user(content), ANSWER, *user("Look again."), CALLING, result]

    content = [{"type": "text", "text": "Before"}, part, {"type": "text", "text": "After"}]
    answer = server.chat(model=model, messages=history(content), max_tokens=1)
    assert sorted(answer["meta"]["ignored"]) == [f"messages[{n}].content[1]" for n in (0, 4)]
    noted = server.chat(model=model, messages=history(f"Before\n{NOTE}\nAfter"), max_tokens=1)
    assert answer["usage"]["prompt_tokens"] == noted["usage"]["prompt_tokens"]
    error_of(server.post(model=model, messages=user(content)), 400, param="messages[0].content[1]")


def test_an_agents_own_pictures_and_pdfs_lock_nothing(server):
    source = {"type": "base64", "media_type": "application/pdf", "data": "AA=="}
    found = [{"type": "document", "source": source}, {"type": "image", "source": source}]
    messages = [
        *user("Read it."),
        ANSWER | {"content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}]},
        *user([{"type": "tool_result", "tool_use_id": "1", "content": found}]),
    ]
    paths = [f"messages[2].content[0].content[{n}]" for n in (0, 1)]
    for route in ("messages", "messages/count_tokens"):
        assert ignored(server, route, messages=messages) == paths
    messages[-1] = user([{"type": "tool_result", "tool_use_id": "1"}, found[0]])[0]
    assert ignored(server, "messages", messages=messages) == ["messages[2].content[1]"]

    output = [
        {"type": "input_file", "file_id": "a"},
        {"type": "input_image", "image_url": data_url(RED)},
    ]
    items = [*user("Read it."), {"call_id": "1", "name": "f"}, {"call_id": "1", "output": output}]
    first = server.sdk.responses.create(model="tiny", input=items, max_output_tokens=1)
    assert first.meta["ignored"] == ["input[2].output[0]", "input[2].output[1]"]
    assert ignored(server, "responses", input="And?", previous_response_id=first.id)
    assert server.http.get(f"/v1/responses/{first.id}/input_items").is_success


def test_pictures_past_the_limit_become_notes_eight_at_a_time(server):
    def noted(count):
        messages = [*user([image_part(RED)]), ANSWER] * count
        return len(ignored(server, "chat/completions", model="xml", messages=messages[:-1]))

    assert [noted(count) for count in (16, 17, 24, 25)] == [0, 8, 8, 16]


def test_the_filter_reads_names_and_no_prompt_that_is_too_long(tmp_path, tiny_gguf):
    models = [{"id": "tiny", "source": tiny_gguf, "context": 256}, echo_entry(tmp_path, "echo")]
    models.append({"id": "ads", "engine": "classifier", "source": "builtin:ads"})
    with serve(tmp_path, models, moderation={"model": "ads"}) as server:
        error_of(server.post(messages=user("㌀" * 1000)), 400, code="context_length_exceeded")
        assert not server.metric("gateway_moderation_verdicts_total")
        assert server.chat(messages=user(" the" * 100), max_tokens=1)["moderation"]
        assert server.text(model="echo", messages=user("㌀" * 3000)) == "㌀" * 3000

        messages = [user("Hello")[0] | {"name": name} for name in ("Marlow", AD)]
        block = {"policy": {"input": {"mode": "block"}}}
        answer = server.chat(messages=messages, max_tokens=1, moderation=block)
        assert answer["meta"]["ignored"] == ["messages[1].name"]
