"""Conversations that outgrow the context, on real llama.cpp."""

import json
import os
import signal
import sqlite3
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from statistics import mean

import pytest
from PIL import Image

from tests.support.images import data_url, image_file, image_part
from tests.support.server import echo_entry, error_of, events, serve, user, wait_until, write_config

CONTEXT = 512
SYSTEM = {"role": "system", "content": "You are a helpful assistant."}
ANSWER = {"role": "assistant", "content": "The quick brown fox."}
TOO_LONG = "context_length_exceeded"


def chat(count, question=lambda index: f"The weather in city {index}?"):
    turns = [each for index in range(count) for each in (*user(question(index)), ANSWER)]
    return [SYSTEM, *turns[:-1]]


def dropped(answer):
    return answer["meta"]["truncated_messages"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("truncation")


@pytest.fixture(scope="module")
def entry(tiny_gguf):
    defaults = {"truncation": "auto"}
    return {"id": "a", "source": tiny_gguf, "threads": 1, "context": CONTEXT, "defaults": defaults}


@pytest.fixture(scope="module")
def bot(folder, entry):
    with serve(folder, [entry, echo_entry(folder, "echo")], default_model="a") as running:
        yield running


def test_the_turns_after_a_cut_are_cached(bot):
    (end,) = bot.http.post("/tokenize", json={"prompt": "<|im_end|>"}).json()["tokens"]
    limits = [1, 100, 20, CONTEXT // 4]
    answers = [
        bot.chat(messages=chat(count), max_tokens=limits[count % 4], logit_bias={end: 100})
        for count in range(20, 50)
    ]
    moves = 0
    for before, answer in pairwise(answers):
        if dropped(answer) == dropped(before):
            cached = answer["usage"]["prompt_tokens_details"]["cached_tokens"]
            assert cached >= before["usage"]["prompt_tokens"]
        else:
            moves += 1
    assert 2 <= moves <= 6
    prompts = [answer["usage"]["prompt_tokens"] for answer in answers]
    assert CONTEXT / 2 < mean(prompts) < max(prompts) <= CONTEXT * 3 / 4


def test_the_model_sees_what_the_count_says_streamed_or_not(bot):
    messages, options = chat(40), {"max_tokens": 8, "temperature": 0, "ignore_eos": True}
    answer = bot.chat(messages=messages, **options)
    kept = [SYSTEM, *messages[1 + dropped(answer) :]]
    by_hand = bot.chat(messages=kept, truncation="disabled", **options)
    assert answer["usage"]["prompt_tokens"] == by_hand["usage"]["prompt_tokens"]
    assert answer["choices"] == by_hand["choices"]
    assert "truncated_messages" not in by_hand["meta"]
    assert set(map(dropped, bot.chunks(messages=messages, **options))) == {dropped(answer)}
    assert dropped(bot.chat(messages=chat(2), **options)) == 0


def test_responses_are_cut_across_a_chain(bot):
    def respond(**body):
        body |= {"instructions": SYSTEM["content"], "max_output_tokens": 2}
        return bot.http.post("/v1/responses", json=body)

    first = respond(input=chat(40)[1:]).json()
    assert dropped(first) == dropped(bot.chat(messages=chat(40), max_tokens=2))
    assert first["truncation"] == "auto"
    chained = {"input": "And?", "previous_response_id": first["id"]}
    stream = list(events(respond(**chained, stream=True).text.split("\n")))
    assert {dropped(event) for event in stream} == {dropped(stream[-1]["response"])}
    assert dropped(stream[0]) >= dropped(first)
    error_of(respond(**chained, truncation="disabled"), 400, code=TOO_LONG, param="input")


def test_a_chain_is_read_back_only_to_its_last_cut(bot):
    def respond(text, previous):
        body = {"input": text, "previous_response_id": previous, "max_output_tokens": 2}
        answer = bot.http.post("/v1/responses", json=body | {"logit_bias": {word: 100}})
        return answer.raise_for_status().json()

    word = bot.http.post("/tokenize", json={"prompt": "a"}).json()["tokens"][0]
    messages, chain = [SYSTEM], []
    for index in range(40):
        question = user(f"The weather in city {index}?")
        previous = chain[-1]["id"] if chain else None
        chain.append(respond(question if chain else [SYSTEM, *question], previous))
        whole = bot.chat(messages=messages + question, max_tokens=2)
        assert dropped(chain[-1]) == dropped(whole)
        assert chain[-1]["usage"]["input_tokens"] == whole["usage"]["prompt_tokens"]
        messages += [*question, {"role": "assistant", "content": "aa"}]
    bot.sdk.responses.delete(chain[1]["id"])
    assert dropped(respond("And?", chain[-1]["id"])) >= dropped(chain[-1]) > 4
    bot.sdk.responses.delete(chain[0]["id"])  # its system message would be missed
    body = {"input": "And?", "previous_response_id": chain[-1]["id"]}
    error_of(bot.http.post("/v1/responses", json=body), 404)


def test_a_chain_of_format_1_goes_on_past_the_limit_on_items(bot):
    def respond(**body):
        answer = bot.http.post("/v1/responses", json=body | {"max_output_tokens": 2})
        return answer.raise_for_status().json()

    first, rows = respond(input=[SYSTEM, *user("Hello")]), []
    first["output"][0]["content"][0]["text"] = "Yes."
    for index in range(4200):
        previous = rows[-1][0] if rows else first["id"]
        answer = first | {"id": f"resp_{index:032x}", "previous_response_id": previous}
        rows.append((answer["id"], json.dumps(answer).encode(), json.dumps(user("So?")).encode()))
    path = Path(os.environ["GATEWAY_DATA_DIR"], "store.sqlite3")
    with closing(sqlite3.connect(path)) as database, database:
        database.executemany(
            "INSERT INTO records (id, kind, owner, user, created, model, metadata, answer, input) "
            "VALUES (?, 'response', '', '', unixepoch(), 'a', '{}', ?, ?)",
            rows,
        )
    answer = respond(input="And?", previous_response_id=rows[-1][0])
    assert 8300 < dropped(answer) < 8402
    bot.sdk.responses.delete(rows[4000][0])  # so the next cannot have read it
    assert dropped(respond(input="Why?", previous_response_id=answer["id"])) >= dropped(answer)


def test_a_chain_outlives_its_expired_responses_and_says_so(bot):
    def respond(previous, **body):
        body |= {"previous_response_id": previous, "max_output_tokens": 1}
        return bot.http.post("/v1/responses", json={"input": "And?"} | body).json()

    def set_expiry(seconds):
        path = Path(os.environ["GATEWAY_DATA_DIR"], "store.sqlite3")
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("UPDATE records SET expires = ? WHERE id = ?", [seconds, first])

    first = respond(None, input=[SYSTEM, *user("Hello")])["id"]
    set_expiry(ends := time.time() + 1.5)
    second = respond(first)
    assert "ignored" not in second["meta"]
    wait_until(lambda: time.time() > ends)
    for truncation in ("auto", "disabled"):
        later = respond(respond(second["id"])["id"], truncation=truncation)
        assert later["meta"]["ignored"] == ["previous_response_id"]


def test_a_note_on_every_turn_does_not_fill_the_context(bot):
    def turn(index):
        return [
            {"role": "developer", "content": f"The time is {index}, by the clock."},
            *user("Hi"),
        ]

    messages = [SYSTEM, *(each for index in range(200) for each in (*turn(index), ANSWER))]
    answer = bot.chat(messages=messages[:-1], max_tokens=1)
    assert answer["usage"]["prompt_tokens"] > CONTEXT / 4
    previous = None
    for index in range(40):
        body = {"input": turn(index), "previous_response_id": previous, "max_output_tokens": 1}
        previous = bot.http.post("/v1/responses", json=body).raise_for_status().json()["id"]


def test_refusing_is_the_default_and_a_request_may_ask(server):
    body = {"model": "short", "messages": chat(300), "max_tokens": 1}
    error_of(server.post(**body), 400, code=TOO_LONG)
    assert dropped(server.chat(**body, truncation="auto")) == 2 * 299
    error_of(server.post(**body, truncation="left"), 400, param="truncation")


@pytest.mark.parametrize("size", [CONTEXT, 100 * CONTEXT])
def test_a_huge_message_is_refused_only_while_it_is_the_last(bot, size):
    messages = [*chat(3), ANSWER, *user("7" * size)]
    refusal = bot.post(messages=messages, stream=True)
    assert "Truncation cannot help" in error_of(refusal, 400, code=TOO_LONG, param="messages")
    assert dropped(bot.chat(messages=[*messages, ANSWER, *user("So?")], max_tokens=1)) == 8


def test_turns_go_for_the_limit_on_images_and_only_the_newest_must_be_sound(server):
    def ask(files):
        messages = chat(20, lambda index: [image_part(files.get(index, red))])
        return server.post(model="xml", messages=messages, max_tokens=1, truncation="auto")

    red = image_file(Image.new("RGB", (32, 32), "red"))
    no_pixels, no_header = image_file()[:60], data_url(b"text")
    assert dropped(ask({}).json()) == 2 * 8
    assert dropped(ask({0: no_header, 6: no_header, 7: no_pixels}).json()) == 2 * 8
    for bad in (no_header, no_pixels):
        assert ask({12: bad}).json()["meta"]["ignored"] == ["messages[25].content[0]"]
    error_of(ask({19: no_header}), 400, code="invalid_image")
    many = user([image_part(red)] * 17)
    assert "16 images" in error_of(server.post(model="xml", messages=many, truncation="auto"), 400)


def test_an_engine_that_cannot_truncate_is_asked_as_ever(bot):
    assert dropped(bot.chat(model="echo", messages=chat(40), truncation="auto")) == 0


def test_a_reload_changes_the_default_and_keeps_the_worker(bot, folder, entry):
    def reload(entry, status):
        write_config(folder, [entry, echo_entry(folder, "echo")], default_model="a")
        bot.process.send_signal(signal.SIGHUP)
        wait_until(lambda: bot.post(messages=chat(40), max_tokens=1).status_code == status)
        return [session["pid"] for session in bot.sessions("a")]

    assert reload(entry, 200) == reload(entry | {"defaults": {}}, 400) == reload(entry, 200)
