import pytest

from tests.support.material import assert_matches_openai
from tests.support.server import HELLO, echo_entry, error_of, joined, serve, user

ROUTE = "/v1/chat/completions"


def test_a_stored_completion_through_the_sdk(server):
    completions, messages = server.sdk.chat.completions, [*HELLO, *user("Again"), *user("Thrice")]
    made = completions.create(model="tiny", messages=messages, max_tokens=4, store=True)
    assert completions.retrieve(made.id) == made
    assert completions.update(made.id, metadata={"a": "b"}).metadata == {"a": "b"}
    listed = server.lax_sdk.chat.completions.messages.list(made.id, limit=2, order="desc")
    assert [each.content for each in listed] == ["Thrice", "Again", "Hello"]
    assert completions.delete(made.id).deleted
    error_of(server.http.get(f"{ROUTE}/{made.id}"), 404)
    error_of(server.http.post(f"{ROUTE}/{made.id}", json={"metadata": {}}), 404)
    error_of(server.http.get(f"{ROUTE}/{server.chat(max_tokens=1)['id']}"), 404)


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_the_iterator_pages_and_filters_even_while_it_deletes(server, order):
    completions, metadata = server.sdk.chat.completions, {"order": order, "odd ' \"] key": "%"}
    ids = [server.chat(max_tokens=1, store=True, metadata=metadata)["id"] for _ in range(5)]
    server.chat(max_tokens=1, store=True, metadata={"order": order})
    assert list(completions.list(metadata=metadata, model="short")) == []
    seen = [
        completions.delete(c.id).id
        for c in completions.list(metadata=metadata, limit=2, order=order)
    ]
    assert seen == sorted(ids, reverse=order == "desc")


def test_the_list_matches_the_specification(server):
    server.chat(max_tokens=1, store=True)
    for query in ("", "?model=absent"):
        assert_matches_openai(server.http.get(ROUTE + query).json(), "ChatCompletionList")


@pytest.mark.parametrize("param", ["after", "limit", "order"])
def test_a_bad_query_is_a_400(server, param):
    error_of(server.http.get(ROUTE, params={param: "0"}), 400, param=param)


def test_an_acknowledged_stream_survives_kill_9_with_its_backend(tmp_path):
    models, env = [echo_entry(tmp_path, "a")], {"GATEWAY_DATA_DIR": str(tmp_path / "data")}
    with serve(tmp_path, models, env=env) as server:
        chunks = server.chunks(store=True)
        server.process.kill()
    with serve(tmp_path, models, env=env) as server:
        stored = server.http.get(f"{ROUTE}/{chunks[0]['id']}").json()
    assert (stored["choices"][0]["message"]["content"], stored["backend"]) == (
        joined(chunks),
        "metal",
    )


def test_a_store_that_cannot_open_refuses_before_the_stream(tmp_path):
    (tmp_path / "file").touch()
    env = {"GATEWAY_DATA_DIR": str(tmp_path / "file")}
    with serve(tmp_path, [echo_entry(tmp_path, "a")], env=env) as server:
        error_of(server.post(store=True, stream=True), 500, code="storage_failed")
        assert server.text() == "Hello"
