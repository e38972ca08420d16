"""Ollama's API, through its own Python package."""

import io
import json

import ollama
import pytest
from PIL import Image

from gateway.api.ollama.request import ChatBody
from tests.support.encoder import AD
from tests.support.ollama import pull
from tests.support.retrieval_models import add_modules, make_encoder
from tests.support.scripted import make_scripted
from tests.support.server import HELLO, admin, echo_entry, serve, wait_until
from tests.support.store import Place
from tests.support.templates import JSON_CALLS

GREEDY = {"temperature": 0, "num_predict": 6}
CALL = '<tool_call>¦\n{"name": "weather", "arguments": {"city": "¦Paris¦"}}\n¦</tool_call>'


@pytest.fixture(scope="module")
def served(tmp_path_factory, tiny_gguf, tiny_hybrid, gguf_tokenizer):
    folder = tmp_path_factory.mktemp("ollama")
    name = "registry.ollama.ai/library/tiny/latest"
    pull(folder / "pulled", name, model=tiny_gguf.read_bytes(), params={"num_ctx": 512})
    script = f"<think>¦Hm.¦</think>¦{CALL}".split("¦")
    marks = {"control": ["<|im_start|>"], "end": "<|im_end|>"}
    caller = make_scripted(folder / "caller.gguf", gguf_tokenizer, JSON_CALLS, script, **marks)
    embedder = make_encoder(folder / "embedder", "bert")
    add_modules(embedder, {"pooling_mode": "mean"})
    models = [
        {"id": "tiny", "source": "ollama:tiny", "threads": 1},
        {"id": "eyes", "threads": 1, "image_max_tokens": 64, **tiny_hybrid},
        {"id": "caller", "source": caller, "threads": 1},
        {"id": "embedder", "source": embedder, "threads": 1},
        {"id": "ads", "engine": "classifier", "source": "builtin:ads"},
    ]
    env = Place(folder / "data", None).env | {"OLLAMA_MODELS": str(folder / "pulled")}
    with serve(folder, models, env=env, moderation={"model": "ads", "mode": "block"}) as server:
        yield server


@pytest.fixture(scope="module")
def client(served):
    return ollama.Client(served.url)


def post(served, route, **body):
    return served.http.post(f"/api/{route}", json={"model": "tiny", "stream": False} | body)


def test_chat_generate_and_their_streams_give_chat_completions_answer(served, client):
    expected = served.chat(model="tiny", temperature=0, max_tokens=6)
    text = expected["choices"][0]["message"]["content"]
    whole = client.chat("tiny:latest", HELLO, options=GREEDY)
    assert (whole.message.content, whole.done_reason, whole.eval_count) == (text, "length", 6)
    assert whole.prompt_eval_count == expected["usage"]["prompt_tokens"]
    pieces = list(client.chat("tiny", HELLO, options=GREEDY, stream=True))
    assert "".join(piece.message.content for piece in pieces) == text
    assert [piece.done for piece in pieces] == [False] * (len(pieces) - 1) + [True]
    assert client.generate("tiny", "Hello", options=GREEDY).response == text
    raw = served.sdk.completions.create(model="tiny", prompt="Hello", temperature=0, max_tokens=6)
    assert (
        client.generate("tiny", "Hello", raw=True, options=GREEDY).response == raw.choices[0].text
    )


def test_it_streams_by_default_and_every_line_names_its_backend(served):
    body = {"model": "tiny", "messages": HELLO, "options": GREEDY, "logprobs": True}
    response = served.http.post("/api/chat", content=json.dumps(body))
    assert response.headers["content-type"] == "application/x-ndjson"
    lines = list(map(json.loads, response.text.strip().split("\n")))
    assert {line["meta"]["backend"] for line in lines} == {"cpu"}
    assert sum(len(line.get("logprobs", [])) for line in lines) == 6


@pytest.mark.parametrize("stream", [False, True])
def test_thinking_and_a_call_that_goes_back_into_the_history(client, stream):
    def weather(city: str):
        """Looks up the weather."""

    options = {"temperature": 0, "presence_penalty": 2}
    answer = client.chat(
        "caller", HELLO, tools=[weather], think=True, options=options, stream=stream
    )
    messages = [each.message for each in (answer if stream else [answer])]
    assert "".join(each.thinking or "" for each in messages) == "Hm."
    (caller,) = [each for each in messages if each.tool_calls]
    assert caller.tool_calls[0].function.arguments == {"city": "Paris"}
    history = [*HELLO, caller, {"role": "tool", "tool_name": "weather", "content": "Sunny"}]
    assert client.chat("caller", history, tools=[weather], options=GREEDY).done


def test_think_false_is_honoured_here_and_on_chat_completions(served, client):
    assert client.chat("eyes", HELLO, think=False, options=GREEDY).message.thinking is None
    messages = [
        served.chat(model="eyes", think=think, max_tokens=4, seed=1)["choices"][0]["message"]
        for think in (False, True)
    ]
    assert ["reasoning_content" in each for each in messages] == [False, True]


def test_a_format_and_an_image(client):
    schema = {"type": "object", "properties": {"a": {"enum": [1]}}, "required": ["a"]}
    answer = client.chat("tiny", HELLO, format=schema | {"additionalProperties": False})
    assert json.loads(answer.message.content) == {"a": 1}
    Image.new("RGB", (64, 64)).save(picture := io.BytesIO(), "PNG")
    counts = [
        client.generate("eyes", "Look", images=images, options=GREEDY).prompt_eval_count
        for images in ([], [picture.getvalue()])
    ]
    assert counts[1] > counts[0]


def test_each_option_is_honoured_refused_or_named(served):
    options = GREEDY | {"num_gpu": 0, "num_ctx": 64, "use_mmap": False, "mirostat": 0, "odd": 1}
    meta = post(served, "chat", messages=HELLO, options=options, think=True).json()["meta"]
    named = ["options.num_gpu", "options.use_mmap", "options.odd", "options.num_ctx", "think"]
    assert meta["ignored"] == named
    assert (
        "ignored"
        not in post(served, "chat", messages=HELLO, options=GREEDY | {"num_ctx": 512}).json()[
            "meta"
        ]
    )
    for fields, param in [
        ({"options": {"mirostat": 2}}, "options.mirostat"),
        ({"options": {"temperature": "hot"}}, "options.temperature"),
        ({"template": "{{ .Prompt }}"}, "template"),
        ({"context": [1]}, "context"),
        ({"keep_alive": "soon"}, "keep_alive"),
        ({"prompt": AD}, "prompt"),
    ]:
        response = post(served, "generate", **{"prompt": "Hi"} | fields)
        assert (response.status_code, response.json()["param"]) == (400, param)


def test_embeddings(served, client):
    ours = served.lax_sdk.embeddings.create(model="embedder", input=["a", "b c"]).data
    vectors = client.embed("embedder", ["a", "b c"]).embeddings
    assert vectors == [pytest.approx(each.embedding) for each in ours]
    assert len(client.embeddings("embedder", "a").embedding) == len(vectors[0])
    assert client.embeddings("embedder", "").embedding == []
    long = {"model": "embedder", "input": "the cat " * 400}
    assert post(served, "embed", **long).json()["meta"]["truncated_inputs"] == 1
    assert post(served, "embed", **long, truncate=False).status_code == 400


def test_models_are_listed_shown_loaded_and_kept_for_as_long_as_asked(served, client):
    def running():
        return [each.model for each in client.ps().models]

    assert [each.model for each in client.list().models] == ["tiny", "eyes", "caller", "embedder"]
    assert {"completion", "vision", "thinking", "tools"} <= set(client.show("eyes").capabilities)
    assert client.show("tiny").modelinfo["qwen3.context_length"] == 512
    assert client.generate("tiny", keep_alive=0).done_reason == "unload"
    assert "tiny" not in running()
    assert client.chat("tiny", keep_alive="1h30m").done_reason == "load"
    assert "tiny" in running()
    client.chat("tiny", HELLO, options=GREEDY, keep_alive="10ms")
    wait_until(lambda: "tiny" not in running())
    assert served.http.get("/api/version").json()["version"]


def test_errors_are_ollamas_and_say_what_to_do(client):
    with pytest.raises(ollama.ResponseError, match="does not exist") as missing:
        client.chat("absent", HELLO)
    assert missing.value.status_code == 404
    with pytest.raises(ollama.ResponseError, match="gateway pull"):
        client.pull("qwen3")
    with pytest.raises(ollama.ResponseError, match="gateway rm"):
        client.delete("tiny")


def test_a_bots_key_cannot_unload_a_model(tmp_path):
    env = Place(tmp_path / "data", None).env | {"GATEWAY_ADMIN_KEY": "boss"}
    with serve(tmp_path, [echo_entry(tmp_path, "tiny")], env=env) as server:
        server.use_key(admin(server, "keys", name="bot")["key"])
        answer = post(server, "chat", messages=HELLO, keep_alive=0).json()
        assert answer["meta"]["ignored"] == ["keep_alive"]
        assert post(server, "chat", keep_alive=0).status_code == 403


def test_results_with_no_ids_are_matched_to_their_calls_by_name():
    calls = [{"function": {"name": name}} for name in "aba"]
    results = [
        {"role": "Tool", "tool_name": text[0], "content": text} for text in ("b", "a1", "a2")
    ]
    messages = [*HELLO, {"role": "assistant", "tool_calls": calls}, *results]
    request = ChatBody.model_validate({"model": "m", "messages": messages}).to_request("")
    assert [each.content for each in request.messages[2:]] == ["a1", "b", "a2"]


def test_num_predict_of_minus_one_lifts_the_entrys_default(tmp_path, tiny_gguf):
    entry = {"id": "tiny", "source": tiny_gguf, "context": 64, "defaults": {"max_tokens": 2}}
    with serve(tmp_path, [entry]) as server:
        counts = [
            post(server, "chat", messages=HELLO, options={"temperature": 0} | more).json()[
                "eval_count"
            ]
            for more in ({}, {"num_predict": -1})
        ]
    assert counts[0] == 2 < counts[1]
