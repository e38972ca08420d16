"""A model's own sampling, an entry's defaults and aliases, and thinking_budget."""

import shutil

import pytest

from tests.support import tiny
from tests.support.server import HELLO, error_of, joined, serve, user

SCHEMA = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"enum": ["yes"]}}}


@pytest.fixture(scope="module")
def bot(tmp_path_factory, tiny_checkpoint, tiny_hybrid):
    folder = tmp_path_factory.mktemp("defaults")
    own = shutil.copytree(tiny_checkpoint, folder / "own")
    tiny.edit_json(own / "generation_config.json", temperature=0.6, top_k=1, top_p=0.95, min_p=7)
    thinker = {"source": tiny_hybrid["source"], "threads": 1}
    defaults = {"system": "Be brief.", "max_tokens": 5, "reasoning_effort": "none"}
    models = [
        {"id": "own", "source": own, "threads": 1, "sampling": {"top_p": 0.5}},
        {"id": "quiet", "aliases": ["gpt-4o"], "defaults": defaults, **thinker},
        {"id": "brief", "defaults": {"thinking_budget": 6}, **thinker},
        {"id": "broken", "source": tiny_hybrid["source"], "mmproj": tiny_hybrid["source"]},
    ]
    with serve(folder, models) as server:
        yield server


def thought(answer):
    return answer["usage"]["completion_tokens_details"]["reasoning_tokens"]


def test_a_request_overrides_its_entry_and_both_override_the_model(bot):
    def settings(**fields):
        made = bot.sdk.responses.create(model="own", input="Hi", max_output_tokens=1, **fields)
        return made.temperature, made.top_p

    assert (settings(), settings(temperature=1, top_p=1)) == ((0.6, 0.5), (1, 1))
    texts = {k: {bot.text(max_tokens=6, seed=n, top_k=k) for n in range(4)} for k in (None, 0)}
    assert (len(texts[None]), len(texts[0])) == (1, 4)


def test_defaults_apply_to_what_a_request_leaves_out(bot):
    answer = bot.chat(model="gpt-4o", ignore_eos=True)
    assert (answer["model"], answer["usage"]["completion_tokens"], thought(answer)) == (
        "quiet",
        5,
        0,
    )
    for switch in (
        {"reasoning_effort": "low"},
        {"chat_template_kwargs": {"enable_thinking": True}},
    ):
        answer = bot.chat(model="quiet", max_tokens=7, ignore_eos=True, seed=1, **switch)
        assert (answer["usage"]["completion_tokens"], thought(answer) > 0) == (7, True)
    body = {"model": "quiet", "prompt": "Hi", "ignore_eos": True}
    assert bot.http.post("/v1/completions", json=body).json()["usage"]["completion_tokens"] == 5

    def prompt(messages):
        body = {"model": "quiet", "messages": messages, "return_token_strs": True}
        return "".join(bot.http.post("/tokenize", json=body).json()["token_strs"])

    assert "Be brief." in prompt(HELLO)
    assert "Be brief." not in prompt([{"role": "system", "content": "Rhyme."}, *HELLO])
    assert bot.sdk.models.retrieve("gpt-4o").aliases == ["gpt-4o"]


@pytest.mark.parametrize(("asked", "expected"), [(None, 6), (0, 0), (1, 1), (11, 11), (-1, 20)])
def test_the_budget_closes_the_block_and_the_answer_follows(bot, asked, expected):
    body = {"model": "brief", "thinking_budget": asked, "max_tokens": 24, "ignore_eos": True}
    body |= {"temperature": 0, "messages": user("ab ab ab ab ab ab")}
    answer, chunks = bot.chat(**body), bot.chunks(**body)
    message = answer["choices"][0]["message"]
    assert (min(thought(answer), 20), bool(message["content"])) == (expected, asked != -1)
    assert "</think>" not in (message["content"] or "")
    assert joined(chunks, "reasoning_content") == (message.get("reasoning_content") or "")


@pytest.mark.parametrize("seed", range(8))
def test_a_schema_holds_after_the_budget(bot, seed):
    answer = bot.chat(model="brief", response_format=SCHEMA, seed=seed, logprobs=bool(seed % 2))
    assert answer["choices"][0]["message"]["content"] == '"yes"'
    assert thought(answer) <= 6 + 3


def test_a_model_that_cannot_load_lists_its_error_and_no_capabilities(bot):
    for _ in range(2):
        card = bot.http.get("/v1/models/broken").json()
        assert (card["capabilities"], "not a vision projector" in card["error"]) == (None, True)
        error_of(bot.post(model="broken"), 500, code="model_load_failed")
