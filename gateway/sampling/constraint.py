"""Grammars, through llguidance: which tokens may come next, and which must."""

import math
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from cachetools import LRUCache
from llguidance import LLMatcher, LLParserLimits, LLTokenizer

from gateway.errors import GatewayError
from gateway.sampling.distribution import Row

Result = TypeVar("Result")

# A grammar and its copies share a lexer, which grows as answers reach new states, and never
# shrinks. llguidance does not tell its size, but it grows by at most 300 MB in a second of work.
# So a grammar costs the processor time that was spent on it.
CACHE_SECONDS = 1.0
CACHED_GRAMMARS = 32

# For each byte of a bitmask, what to add to its eight logits.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_PENALTIES = np.where(_BITS, 0, -np.inf).astype(np.float32)


class Constraint:
    """One answer's position in a grammar."""

    def __init__(self, matcher: LLMatcher, charge: Callable[[float], None]) -> None:
        self._matcher = matcher
        self._charge = charge
        self._shared = False

    @property
    def complete(self) -> bool:
        return self._matcher.is_stopped()

    def copy(self) -> "Constraint":
        """Return a lazy copy: the matcher is copied on first use, so waiting costs nothing."""
        twin = Constraint(self._matcher, self._charge)
        self._shared = twin._shared = True
        return twin

    def masked(self, logits: Row) -> Row:
        bits = np.frombuffer(self._work(LLMatcher.compute_bitmask), np.uint8)
        masked: Row = _PENALTIES.take(bits, axis=0).ravel()[: len(logits)]
        masked += logits
        return masked

    def forced(self) -> list[int]:
        """Return the tokens that the grammar forces next."""
        return self._work(LLMatcher.compute_ff_tokens)

    def accept(self, token: int) -> None:
        self._work(lambda matcher: matcher.consume_token(token))

    def _work(self, step: Callable[[LLMatcher], Result]) -> Result:
        if self._shared:
            self._matcher, self._shared = self._matcher.deep_copy(), False
        started = time.thread_time()
        result = step(self._matcher)
        self._charge(time.thread_time() - started)
        if self._matcher.is_error():
            self._charge(math.inf)  # a lexer that is full would fail every later answer too
            cause = _cause(self._matcher.get_error())
            message = f"The schema became too complex to enforce: {cause}"
            raise GatewayError(message, code="invalid_json_schema")
        return result


@dataclass(frozen=True)
class _Compiled:
    matcher: LLMatcher
    seconds: float


class GrammarCompiler:
    """A thread-safe cache of grammars. llguidance compiles without the GIL, so streams go on."""

    def __init__(self, make_tokenizer: Callable[[], LLTokenizer]) -> None:
        self._make_tokenizer = make_tokenizer
        self._tokenizer: LLTokenizer | None = None  # large, so it is made on first use
        self._making_tokenizer = threading.Lock()
        self._lock = threading.Lock()  # the step loop takes it, so nothing slow may hold it
        self._compiled: LRUCache[str, _Compiled] = LRUCache(
            CACHE_SECONDS, getsizeof=lambda compiled: compiled.seconds
        )
        self._verdicts: LRUCache[int, str | None] = LRUCache(4096)

    def check(self, lark: str) -> str | None:
        """Return why the grammar cannot be enforced in full, or None if it can."""
        with self._lock:
            if hash(lark) in self._verdicts:
                return self._verdicts[hash(lark)]
        _, problems = LLMatcher.validate_grammar_with_warnings(lark)
        verdict = _cause(problems[0]) if problems else None
        with self._lock:
            self._verdicts[hash(lark)] = verdict
        return verdict

    def compile(self, lark: str, param: str) -> Constraint:
        """Return a constraint at the grammar's start. Each answer takes a copy."""
        with self._lock:
            cached = self._compiled.get(lark)
        matcher = cached.matcher if cached else self._compile(lark, param)
        return Constraint(matcher, partial(self._charge, lark, matcher)).copy()

    def _compile(self, lark: str, param: str) -> LLMatcher:
        with self._making_tokenizer:
            tokenizer = self._tokenizer = self._tokenizer or self._make_tokenizer()
        started = time.thread_time()
        limits = LLParserLimits(verbose_errors=False)
        matcher = LLMatcher(tokenizer, lark, log_level=0, limits=limits)
        matcher.compute_bitmask()  # what fails at the first token is then an HTTP error
        if matcher.is_error():
            message = f"{param}: This schema cannot be enforced: {_cause(matcher.get_error())}"
            raise GatewayError(message, param=param, code="invalid_json_schema")
        seconds = time.thread_time() - started + CACHE_SECONDS / CACHED_GRAMMARS
        with self._lock:
            self._keep(lark, _Compiled(matcher, seconds))
        return matcher

    def _charge(self, lark: str, matcher: LLMatcher, seconds: float) -> None:
        with self._lock:
            cached = self._compiled.get(lark)
            if cached and cached.matcher is matcher:
                self._keep(lark, _Compiled(matcher, cached.seconds + seconds))

    def _keep(self, lark: str, compiled: _Compiled) -> None:
        self._compiled.pop(lark, None)
        if compiled.seconds <= CACHE_SECONDS:
            self._compiled[lark] = compiled


def _cause(error: str) -> str:
    """Return llguidance's message without the lines of grammar that it quotes."""
    lines = [line for line in error.splitlines() if not re.match(r"\s*\d*\s*\|", line)]
    return re.sub(r"^at \d+\(\d+\): ", "", " ".join(" ".join(lines).split()))[:400]
