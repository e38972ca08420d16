"""What the grammar cache keeps, on llguidance and a real tokenizer."""

from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from gateway import GatewayError
from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.vocabulary import LlamaVocabulary
from gateway.sampling import constraint
from gateway.sampling.constraint import CACHE_SECONDS, CACHED_GRAMMARS, GrammarCompiler


@pytest.fixture(scope="module")
def vocabulary(tiny_gguf):
    with closing(LlamaModel(tiny_gguf, [], None, lambda _: None)) as model:
        yield LlamaVocabulary(model)


@pytest.fixture
def clock(monkeypatch):
    """Each piece of work on a grammar takes `step` seconds."""
    clock = SimpleNamespace(now=0.0, step=0.0)

    def thread_time():
        clock.now += clock.step
        return clock.now

    monkeypatch.setattr(constraint, "time", SimpleNamespace(thread_time=thread_time))
    return clock


@pytest.fixture
def compiler(vocabulary, clock):
    return GrammarCompiler(vocabulary.grammar_tokenizer)


def run_of(length):
    return f"start: /a{{{length}}}/"


def test_cheap_grammars_are_kept_up_to_a_number(compiler):
    grammars = [run_of(length) for length in range(1, CACHED_GRAMMARS + 5)]
    for grammar in grammars:
        compiler.compile(grammar, "param")
    assert set(compiler._compiled) == set(grammars[-CACHED_GRAMMARS:])


@pytest.mark.parametrize(("share", "kept"), [(0.4, 2), (1.1, 0)])
def test_fewer_costly_grammars_are_kept(compiler, clock, share, kept):
    clock.step = share * CACHE_SECONDS
    for length in range(1, 6):
        compiler.compile(run_of(length), "param")
    assert len(compiler._compiled) == kept


def test_a_grammar_that_answers_made_costly_is_dropped_and_they_go_on(compiler, clock, vocabulary):
    answer = compiler.compile(run_of(4), "param").copy()
    clock.step, kept = 0.3 * CACHE_SECONDS, []
    for _ in range(4):
        answer.accept(*vocabulary.encode("a"))
        kept.append(len(compiler._compiled))
    assert kept == [1, 1, 1, 0]
    assert answer.complete


def test_a_grammar_that_proves_too_complex_is_dropped(compiler, vocabulary):
    answer = compiler.compile('start: %json {"type": "string", "pattern": "^a{1000000}$"}', "param")
    with pytest.raises(GatewayError, match="too complex"):
        answer.accept(*vocabulary.encode('"'))
    assert not compiler._compiled


def test_answers_that_share_a_grammar_do_not_move_each_other(compiler, vocabulary):
    def allowed(answer):
        masked = answer.masked(np.zeros(vocabulary.size, np.float32))
        return {vocabulary.spelling(token) for token in np.flatnonzero(masked == 0)}

    grammar = "start: /[01]/ /[23]/ /[45]/"
    first = compiler.compile(grammar, "param")
    first.accept(*vocabulary.encode("0"))
    second = first.copy()
    first.accept(*vocabulary.encode("2"))
    assert allowed(first) == {b"4", b"5"}
    assert allowed(second) == {b"2", b"3"}
    assert allowed(compiler.compile(grammar, "param")) == {b"0", b"1"}
