"""`top_candidates` on real llama.cpp. Its property test is in test_sampler.py."""

import json
import math
from collections import Counter

import pytest
from scipy.stats import chisquare

from tests.support.server import error_of

ASK = {"model": "tiny", "logprobs": True, "top_candidates": 5, "seed": 1, "ignore_eos": True}
SCHEMA = {"type": "object", "properties": {"favourite_colour": {"enum": ["red", "green"]}}}
SCHEMA |= {"required": ["favourite_colour"], "additionalProperties": False}


def entries(answer):
    return answer["choices"][0]["logprobs"]["content"]


def drawn(entry):
    (row,) = [row for row in entry["sampling"]["candidates"] if row["drawn"]]
    assert row["kept"]
    assert row["bytes"] == entry["bytes"]
    return row


@pytest.mark.parametrize("filters", [{"sampling_threshold": 0.04}, {"top_k": 8, "top_p": 0.8}])
def test_real_draws_follow_the_report(server, filters):
    letters = server.http.post("/tokenize", json={"prompt": "q1z2j3x4"}).json()["tokens"]
    bias = {str(token): 12 - place / 4 for place, token in enumerate(letters)}
    body = ASK | filters | {"top_candidates": 20, "temperature": 0.7, "logit_bias": bias}
    server.chat(**body, max_tokens=1)  # from here on, each draw has the same cached prefix
    answers = [server.chat(**body | {"seed": seed}, n=100, max_tokens=1) for seed in range(4)]
    firsts = [each["logprobs"]["content"][0] for answer in answers for each in answer["choices"]]
    counts = Counter(bytes(drawn(entry)["bytes"]) for entry in firsts)

    report = firsts[0]["sampling"]
    kept = {bytes(row["bytes"]): row["probability"] for row in report["candidates"] if row["kept"]}
    assert 1 < len(kept) == report["kept"] < len(letters)
    assert counts.keys() == kept.keys()
    expected = [len(firsts) * share / report["kept_probability"] for share in kept.values()]
    assert chisquare([counts[each] for each in kept], expected, sum_check=False).pvalue > 0.001


def test_a_cut_far_down_has_rows_on_both_sides(server):
    entry = entries(server.chat(**ASK, top_k=100, max_tokens=1, top_logprobs=1))[0]
    rows = {row["rank"]: row for row in entry["sampling"]["candidates"]}
    assert entry["sampling"]["kept"] == 100
    assert rows.keys() == {*range(1, 6), *range(98, 104), drawn(entry)["rank"]}
    assert all(row["kept"] == (rank <= 100) for rank, row in rows.items())


def test_with_nothing_to_adjust_it_agrees_with_the_logprobs(server):
    for entry in entries(server.chat(**ASK | {"ignore_eos": False}, temperature=1, max_tokens=8)):
        assert drawn(entry)["probability"] == pytest.approx(math.exp(entry["logprob"]), rel=1e-3)


def within_rounding(document):
    """The order of attention's sums depends on where the cells lie in the pool."""
    return json.loads(json.dumps(document), parse_float=lambda n: pytest.approx(float(n), abs=0.05))


def test_asking_changes_no_draw_and_a_stream_reports_the_same(server):
    body = ASK | {"max_tokens": 24, "temperature": 0.8, "top_p": 0.9, "presence_penalty": 1}
    plain = body | {"top_candidates": 0}
    server.chat(**plain)
    without, answer = entries(server.chat(**plain)), entries(server.chat(**body))
    choices = [each for chunk in server.chunks(**body) for each in chunk["choices"]]
    streamed = [e for each in choices if each["logprobs"] for e in each["logprobs"]["content"]]
    assert streamed == within_rounding(answer)
    assert all(entry.pop("sampling") for entry in answer)
    assert answer == within_rounding(without)


def test_each_token_of_an_accepted_draft_has_its_own_penalties(server):
    (token,) = server.http.post("/tokenize", json={"prompt": "q"}).json()["tokens"]
    body = ASK | {"logit_bias": {str(token): 30}, "frequency_penalty": 0.5, "top_logprobs": 5}
    body |= {"max_tokens": 20, "temperature": 2, "top_k": 1}
    answer = server.chat(**body, prediction={"type": "content", "content": "q" * 20})
    assert answer["usage"]["completion_tokens_details"]["accepted_prediction_tokens"] > 0
    for position, entry in enumerate(entries(answer)):
        first, second, *_ = entry["sampling"]["candidates"]
        rival = next(each for each in entry["top_logprobs"] if each["bytes"] == second["bytes"])
        gap = entry["logprob"] + 30 - 0.5 * position - rival["logprob"]
        assert first == drawn(entry)
        assert math.log(first["probability"] / second["probability"]) == pytest.approx(
            gap / 2, 1e-4
        )


def test_a_grammar_leaves_only_what_it_allows(server):
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA, "strict": True}}
    body = ASK | {"response_format": form, "ignore_eos": False, "max_tokens": 100}
    answer = server.chat(**body)
    text = answer["choices"][0]["message"]["content"]
    assert json.loads(text)["favourite_colour"] in ("red", "green")
    assert text == server.text(**body | {"logprobs": False, "top_candidates": 0})
    assert "".join(drawn(entry)["token"] for entry in entries(answer)) == text
    forced = [each for each in entries(answer) if len(each["sampling"]["candidates"]) == 1]
    assert len(forced) > 3
    assert {drawn(entry)["probability"] for entry in forced} == {1}


@pytest.mark.parametrize("fields", [{"top_candidates": 1}, ASK | {"top_candidates": 21}])
def test_it_needs_logprobs_and_has_a_limit(server, fields):
    error_of(server.post(**fields), 400, param="top_candidates")


def test_its_rows_count_towards_the_bound_on_logprobs(server):
    body = ASK | {"top_candidates": 20, "n": 128, "max_tokens": 200}
    error_of(server.post(**body), 400, param="logprobs")
