"""Has real servers write a store, and notes how they read it back."""

import json
import shutil

from tests.release.pins import FIXTURES
from tests.release.servers import KEYS, WITNESS, ask, bearer, recap, serve_on
from tests.support.images import data_url, image_file, image_part
from tests.support.server import events, user

CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = {"name": "weather", "description": "Today's weather", "parameters": CITY}
CALL = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
HISTORY = [
    {"role": "developer", "content": "Be brief."},
    {"role": "user", "name": "ada", "content": [{"type": "text", "text": "Where?"}]},
    {"role": "assistant", "reasoning_content": "Look it up.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call_1", "content": "晴, 21 °C"},
    {"role": "assistant", "refusal": "I would rather not."},
    *user([{"type": "text", "text": "Here"}, image_part(image_file(), detail="low")]),
]


def create(server, key, path, **fields):
    body = {"model": "witness", "store": True} | fields
    if not body.get("stream"):
        return ask(server, path, body, key)["id"]
    first = next(events(server.http.post(path, json=body, headers=bearer(key)).text.split("\n")))
    return first.get("response", first)["id"]


def completions(server, key):
    def make(messages, **fields):
        return create(server, key, CHAT, messages=messages, **fields)

    tools, kept = [{"type": "function", "function": WEATHER}], {"kept": "yes"}
    ids = [
        make(user("Weather?"), tools=tools, metadata=kept | {"город": 'a "b"'}),
        make(HISTORY, tools=tools, tool_choice="none", stream=True, metadata=kept),
        make(user("Two\nlines"), n=2, logprobs=True, top_logprobs=1, metadata={"old": "gone"}),
    ]
    ask(server, f"{CHAT}/{ids[2]}", {"metadata": kept | {"edited": "later"}}, key)
    ids.append(make(user("Is it an ad?"), moderation={"model": "ads"}, max_tokens=1))
    queries = [
        "metadata[kept]=yes",
        "metadata[edited]=later",
        "metadata[old]=gone",
        "model=other",
        "model=witness&limit=3",
        f"after={ids[2]}&order=desc&limit=1",
    ]
    paths = [f"{CHAT}/{each}{suffix}" for each in ids for suffix in ("", "/messages")]
    return paths + [f"{CHAT}?{query}" for query in queries]


def responses(server, key):
    ids = []

    def go_on(items, **fields):
        previous = ids[-1] if ids else None
        ids.append(
            create(server, key, RESPONSES, input=items, previous_response_id=previous, **fields)
        )

    tools = [{"type": "function", **WEATHER}]
    go_on("Weather in Zürich?", tools=tools, instructions="Be brief.", metadata={"turn": "1"})
    result = {"type": "function_call_output", "call_id": "call_1", "output": "晴, 21 °C"}
    go_on([result], tools=tools, stream=True, top_logprobs=1, temperature=0.5)
    picture = {"type": "input_image", "image_url": data_url(image_file()), "detail": "low"}
    answer_format = {"type": "json_schema", "name": "city", "schema": CITY}
    parts = [{"type": "input_text", "text": "And here?"}, picture]
    go_on(user(parts), text={"format": answer_format}, max_output_tokens=1)
    item = ask(server, f"{RESPONSES}/{ids[1]}", key=key)["output"][-1]
    continuations = [{"previous_response_id": each} for each in (ids[2], ids[1])]
    continuations.append({"input": [{"type": "item_reference", "id": item["id"]}, *user("Recap")]})
    return [f"{RESPONSES}/{each}" for each in ids], continuations


def fill(server, key):
    paths = completions(server, key)
    more, continuations = responses(server, key)
    spare, deleted = (f"{CHAT}/{create(server, key, CHAT, messages=user(x))}" for x in "AB")
    server.http.delete(deleted, headers=bearer(key)).raise_for_status()
    return {
        "reads": {path: ask(server, path, key=key) for path in paths + more},
        "recaps": [
            {"request": each, "history": json.loads(recap(server, key, **each))}
            for each in continuations
        ],
        "spare": [spare, f"{RESPONSES}/{create(server, key, RESPONSES, input='Spare')}"],
        "deleted": deleted,
    }


def record(folder):
    models = [WITNESS, {"id": "ads", "engine": "classifier", "source": "builtin:ads"}]
    owners = {}
    for key in ("", KEYS[0]):
        with serve_on(folder, models, KEYS if key else ()) as server:
            owners[key] = fill(server, key)
    assert not (folder / "gateway.sqlite3-wal").exists()
    shutil.copyfile(folder / "gateway.sqlite3", FIXTURES / "gateway.sqlite3")
    return owners
