"""A store that the release wrote is read back whole, by each owner alone."""

import json

import pytest

from tests.release.pins import losses, pinned
from tests.release.servers import KEYS, ask, recap
from tests.support.server import bearer, error_of

THEN = pinned("store")


@pytest.fixture(params=THEN, ids=lambda key: key or "no-key")
def owner(request):
    """A server, the key to call it with, and what the release showed to that key."""
    key = request.param
    return request.getfixturevalue("keyed_server" if key else "open_server"), key, THEN[key]


def test_every_record_list_and_page_reads_as_it_did(owner):
    server, key, then = owner
    assert losses(then["reads"], {path: ask(server, path, key=key) for path in then["reads"]}) == []


def test_a_conversation_goes_on_with_all_of_its_history(owner):
    server, key, then = owner
    for each in then["recaps"]:
        assert json.loads(recap(server, key, **each["request"])) == each["history"]


def test_a_new_response_is_stored_behind_an_old_one(owner):
    server, key, then = owner
    old = then["recaps"][0]
    body = {"model": "witness", "input": "And now?", **old["request"]}
    new = ask(server, "/v1/responses", body, key)
    *earlier, question, _, _ = json.loads(recap(server, key, previous_response_id=new["id"]))
    assert (earlier, question["content"]) == (old["history"][:-1], "And now?")


def test_an_old_record_can_be_changed_and_deleted(owner):
    server, key, then = owner
    completion, response = then["spare"]
    ask(server, completion, {"metadata": {"state": "new"}}, key)
    assert ask(server, completion, key=key)["metadata"] == {"state": "new"}
    for path in (completion, response):
        assert server.http.delete(path, headers=bearer(key)).json()["deleted"]
        error_of(server.http.get(path, headers=bearer(key)), 404)


def test_what_was_deleted_stays_deleted(owner):
    server, key, then = owner
    error_of(server.http.get(then["deleted"], headers=bearer(key)), 404)


def test_no_one_else_reads_them(owner, open_server, keyed_server):
    _, key, then = owner
    for stranger in {"", *KEYS} - {key}:
        server = keyed_server if stranger else open_server
        for path in [path for path in then["reads"] if "?" not in path]:
            error_of(server.http.get(path, headers=bearer(stranger)), 404)
