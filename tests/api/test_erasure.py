"""What leaves the data folder, and what a second server must leave alone."""

import json
import re
import sqlite3
import time
from contextlib import closing

import pytest

from gateway.cli import main
from gateway.storage import schema
from tests.support.encoder import AD
from tests.support.server import admin, error_of, serve, user, wait_until
from tests.support.store import Place

FILLER = " The quick brown fox jumps over the lazy dog." * 8
ADS = {"id": "ads", "engine": "classifier", "source": "builtin:ads"}


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("GATEWAY_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "data"


def cached_text(data, tokenizer):
    lines = [path.read_bytes().partition(b"\n")[0] for path in data.glob("prefixes/*/[0-9a-f]*")]
    return "|".join(tokenizer.decode(json.loads(line)["tokens"]) for line in lines)


def rows(data, table, column="id"):
    with closing(sqlite3.connect(data / "store.sqlite3")) as database:
        return [value for (value,) in database.execute(f"SELECT {column} FROM {table}")]


def respond(server, text, **fields):
    return server.sdk.responses.create(
        input=f"{text} {text}{FILLER}", max_output_tokens=2, **fields
    ).id


def test_a_deleted_answer_leaves_the_cache_on_disk(tmp_path, data, tiny_gguf, tiny_tokenizer):
    def on_disk():
        text = cached_text(data, tiny_tokenizer)
        return {word for word in ("alpha", "beta", "gamma", "delta", "omega") if word in text}

    models = [{"id": "tiny", "source": tiny_gguf, "threads": 1}]
    with serve(tmp_path, models, cache_disk="100MB") as server:
        respond(server, "omega")
        respond(server, "alpha", store=False)  # as if the client had given up, and tried again
        first = respond(server, "alpha")
        respond(server, "beta", previous_response_id=first, instructions="Another beginning.")
        chat = server.chat(messages=user("gamma gamma" + FILLER), max_tokens=2, store=True)["id"]
        wait_until(lambda: len(on_disk()) == 4)
        server.sdk.responses.delete(first)
        server.sdk.chat.completions.delete(chat)
        server.sdk.responses.delete(respond(server, "delta"))  # before its files are written
        wait_until(lambda: on_disk() == {"omega"})
    assert on_disk() == {"omega"}, "a worker that ends writes out its pool"


def test_a_second_server_erases_nothing_and_the_operator_can(tmp_path, data, tiny_gguf, capsys):
    def stored():
        tables = ["records", "reviews", "scores"]
        files = {path.name for path in data.glob("prefixes/*/[0-9a-f]*")}
        return [*(set(rows(data, table, "created")) for table in tables), files]

    models = [{"id": "tiny", "source": tiny_gguf, "threads": 1, "prefill_ahead": False}]
    policy = {"model": "ads", "review_days": 7}
    (other := tmp_path / "other").mkdir()
    with serve(tmp_path, [*models, ADS], moderation=policy, cache_disk="100MB") as bot:
        unasked, _ = respond(bot, AD), respond(bot, "Hello", store=True)
        days = [(each - time.time()) / 86_400 for each in rows(data, "records", "expires")]
        assert sorted(days) == [pytest.approx(30, abs=0.01), float("inf")]
        bot.http.get("/admin/scores")
        bot.http.post("/v1/models/tiny/unload")
        before = stored()
        assert all(before)

        with serve(other, models, retention_days=1 / 86_400, cache_disk="1KB") as trial:
            brief = respond(trial, "Brief")
            wait_until(lambda: brief not in rows(data, "records"))  # while it is idle
        assert all(then <= now for then, now in zip(before, stored(), strict=True))

        main(["erase", "answers", "reviews", "--older-than", "1"])
        assert stored() == [*before[:3], set()]
        main(["erase", "answers", "reviews", "--all"])
        assert "Stored answers erased: 2" in capsys.readouterr().out
        assert not any(stored())
        error_of(bot.http.get(f"/v1/responses/{unasked}"), 404)
        assert not any(b"WINNER" in path.read_bytes() for path in data.glob("*.sqlite3*"))


def test_one_call_erases_a_person_on_every_replica(tmp_path, place, tiny_gguf, tiny_tokenizer):
    def cached_tokens(name):
        answer = other.chat(messages=user(f"{name} {name}{FILLER}"), max_tokens=1, user=name)
        return answer["usage"]["prompt_tokens_details"]["cached_tokens"]

    models = [{"id": "tiny", "source": tiny_gguf, "threads": 1, "parallel": 1}, ADS]
    settings = {"moderation": {"model": "ads", "review_days": 7}, "cache_disk": "100MB"}
    (folder := tmp_path / "other").mkdir()
    theirs = Place(folder / "data", place.url) if place.url else place
    with (
        serve(tmp_path, [ADS], env=place.env, **settings) as first,
        serve(folder, models, env=theirs.env, **settings) as other,
    ):
        stored, kept = respond(other, AD, user="zelda"), respond(other, "Hello", user="yorick")
        for name in ("zelda", "yorick"):
            cached_tokens(name)
        for number in range(5):  # it moves them to the tiers
            other.chat(messages=user(f"{number}{FILLER}"), max_tokens=1)
        assert cached_tokens("zelda") > 20
        wait_until(lambda: "zelda" in cached_text(theirs.folder, tiny_tokenizer))
        (review,) = wait_until(lambda: first.http.get("/admin/reviews?user=zelda").json()["data"])
        admin(first, "labels", data=[{"id": review["id"], "label": "ad"}])
        admin(first, "users", user="zelda", standing="trusted")

        in_memory = other.metric("gateway_kv_cells", state="cached")
        erased = admin(first, "users/erase", user="zelda")
        assert (erased["answers"], erased["reviews"], erased["labels"]) == (1, 1, 1)
        wait_until(
            lambda: (
                not {"zelda", "WINNER"}
                & set(re.findall(r"\w+", cached_text(theirs.folder, tiny_tokenizer)))
            )
        )
        error_of(other.http.get(f"/v1/responses/{stored}"), 404)
        assert other.http.get(f"/v1/responses/{kept}").is_success
        wait_until(lambda: other.metric("gateway_kv_cells", state="cached") < in_memory - 50)
        asked = other.chat(messages=user(f"zelda zelda{FILLER}"), max_tokens=1, user="probe")
        assert asked["usage"]["prompt_tokens_details"]["cached_tokens"] < 20
    everything = (
        repr([place.rows(table) for table in schema.metadata.tables]).encode() + place.on_disk()
    )
    assert (b"zelda" in everything, b"WINNER" in everything, b"yorick" in everything) == (
        False,
        False,
        True,
    )
    assert [row["standing"] for row in place.rows("standings")] == ["trusted"]
    assert sum(row["requests"] for row in place.rows("usage")) == 11
