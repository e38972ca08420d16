import pytest

from tests.support import tiny
from tests.support.server import error_of, serve

MARKS = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
GREEDY = {"model": "coder", "temperature": 0, "max_tokens": 8}


@pytest.fixture(scope="module")
def coder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coder")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiny, "CONTROL", tiny.CONTROL + MARKS)
        source = tiny.make_checkpoint(folder / "weights")
    with serve(folder, [{"id": "coder", "source": source, "threads": 1}]) as running:
        yield running


def test_the_prompt_is_the_prefix_then_the_suffix_then_the_middle(coder):
    filled = coder.sdk.completions.create(prompt="def add(", suffix="):\n", **GREEDY)
    by_hand = coder.sdk.completions.create(prompt="{}def add({}):\n{}".format(*MARKS), **GREEDY)
    assert filled.choices[0].text == by_hand.choices[0].text
    assert filled.usage.prompt_tokens == by_hand.usage.prompt_tokens


def test_a_marker_in_the_code_stays_text(coder):
    answer = coder.sdk.completions.create(prompt="a", suffix=MARKS[2], **GREEDY)
    assert answer.usage.prompt_tokens > 5


def test_a_suffix_counts_towards_the_context(coder):
    response = coder.http.post("/v1/completions", json={"prompt": "a", "suffix": "§ " * 5000})
    error_of(response, 400, code="context_length_exceeded")


def test_a_vocabulary_without_the_tokens_is_refused(server):
    response = server.http.post("/v1/completions", json={"prompt": "a", "suffix": "b"})
    assert "filling in the middle" in error_of(response, 400, param="suffix")
