"""Grammars, through llguidance: which tokens may come next, and which must."""

import re
import threading
from collections.abc import Callable

import numpy as np
from cachetools import LRUCache
from llguidance import LLMatcher, LLParserLimits, LLTokenizer

from gateway.errors import GatewayError
from gateway.sampling.distribution import Row

CACHED_GRAMMARS = 32

# For each byte of a bitmask, what to add to its eight logits.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_PENALTIES = np.where(_BITS, 0, -np.inf).astype(np.float32)


class Constraint:
    """One answer's way through a grammar."""

    def __init__(self, matcher: LLMatcher) -> None:
        self._matcher = matcher

    @property
    def complete(self) -> bool:
        return self._matcher.is_stopped()

    def copy(self) -> "Constraint":
        return Constraint(self._matcher.deep_copy())

    def masked(self, logits: Row) -> Row:
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        self._check()
        masked: Row = _PENALTIES.take(bits, axis=0).ravel()[: len(logits)]
        masked += logits
        return masked

    def forced(self) -> list[int]:
        """The tokens that are the only way forward."""
        tokens = self._matcher.compute_ff_tokens()
        self._check()
        return tokens

    def accept(self, token: int) -> None:
        self._matcher.consume_token(token)
        self._check()

    def _check(self) -> None:
        if self._matcher.is_error():
            message = (
                f"The schema became too complex to enforce: {_cause(self._matcher.get_error())}"
            )
            raise GatewayError(message, code="invalid_json_schema")


class GrammarCompiler:
    """Any thread may use it. llguidance compiles without the GIL, so streams go on meanwhile."""

    def __init__(self, make_tokenizer: Callable[[], LLTokenizer]) -> None:
        self._make_tokenizer = make_tokenizer
        self._tokenizer: LLTokenizer | None = None  # large, so it is made on first use
        self._lock = threading.Lock()
        self._compiled: LRUCache[str, Constraint] = LRUCache(CACHED_GRAMMARS)
        self._verdicts: LRUCache[int, str | None] = LRUCache(4096)

    def check(self, lark: str) -> str | None:
        """Why this grammar cannot be enforced in full, if it cannot."""
        with self._lock:
            if hash(lark) in self._verdicts:
                return self._verdicts[hash(lark)]
        _, problems = LLMatcher.validate_grammar_with_warnings(lark)
        verdict = _cause(problems[0]) if problems else None
        with self._lock:
            self._verdicts[hash(lark)] = verdict
        return verdict

    def compile(self, lark: str, param: str) -> Constraint:
        """The grammar at its start. Each answer takes a copy."""
        with self._lock:
            if lark in self._compiled:
                return self._compiled[lark]
            tokenizer = self._tokenizer = self._tokenizer or self._make_tokenizer()
        limits = LLParserLimits(verbose_errors=False)
        matcher = LLMatcher(tokenizer, lark, log_level=0, limits=limits)
        matcher.compute_bitmask()  # what fails at the first token is then an HTTP error
        if matcher.is_error():
            message = f"{param}: This schema cannot be enforced: {_cause(matcher.get_error())}"
            raise GatewayError(message, param=param, code="invalid_json_schema")
        with self._lock:
            self._compiled[lark] = constraint = Constraint(matcher)
        return constraint


def _cause(error: str) -> str:
    """llguidance's message without the lines of grammar that it quotes."""
    lines = [line for line in error.splitlines() if not re.match(r"\s*\d*\s*\|", line)]
    return re.sub(r"^at \d+\(\d+\): ", "", " ".join(" ".join(lines).split()))[:400]
