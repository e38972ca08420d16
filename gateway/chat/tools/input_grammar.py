"""A custom tool's grammar as one regular expression.

The tool's input is a string argument, which every format escapes in its own way. All of them can
hold a string to a pattern, and none to a grammar.
"""

import ast
import re
from functools import lru_cache
from typing import Any

from lark import Token, Tree
from lark.exceptions import LarkError
from lark.load_grammar import load_grammar

from gateway.chat.output.schemas import Unenforceable

MAX_PATTERN = 200_000
# These two bound the work, of which a few rules that repeat each other can ask for any amount.
MAX_NODES = 20_000
MAX_WRITTEN = 32 * MAX_PATTERN
NESTINGS = (8, 4, 2, 1)  # of a rule within itself. The deepest that fits the limit is taken

# Any other import would read a file.
_OTHER_IMPORT = re.compile(
    r"%import(?![ \t]+common[ \t]*[.(][\w, \t]++\)?[ \t]*(?:->.*|//.*)?$)", re.M
)
_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$]")


class _TooLarge(Exception):
    pass


@lru_cache(64)
def input_pattern(syntax: str, definition: str) -> str:
    """Return a pattern whose every match is a sentence of the grammar."""
    if syntax == "regex":
        return f"^(?:{definition.removeprefix('^').removesuffix('$')})$"
    if _OTHER_IMPORT.search(definition):
        raise Unenforceable("its grammar imports something other than common")
    try:
        grammar, _ = load_grammar(definition, "<grammar>", [], False)  # type: ignore[no-untyped-call]
    except (LarkError, OSError, RecursionError) as error:
        raise Unenforceable(f"its grammar is not Lark: {str(error)[:200]}") from None
    for nesting in NESTINGS:
        unroller = _Unroller(grammar, nesting)
        try:
            if (pattern := unroller.start()) is None:
                raise Unenforceable("its grammar has no sentence that ends")
            return f"^(?:{pattern})$"
        except (_TooLarge, RecursionError):
            if not unroller.is_recursive:
                break
    raise Unenforceable(
        f"its grammar unrolls to more than {MAX_PATTERN:,} characters or {MAX_NODES:,} parts"
    )


class _Unroller:
    """Writes each rule out in place. A method returns None for what nests too deep."""

    def __init__(self, grammar: Any, nesting: int) -> None:
        self._trees = {str(name): tree for name, _, tree, _ in grammar.rule_defs}
        self._trees |= {str(name): tree for name, (tree, _) in grammar.term_defs}
        self._nesting, self._nodes, self._characters = nesting, 0, 0
        self._open: list[str] = []
        self._ignored_names, self._ignored = grammar.ignore, ""
        self.is_recursive = False

    def start(self) -> str | None:
        if ignored := [self._symbol(name) or "" for name in self._ignored_names]:
            self._ignored = f"(?:{'|'.join(ignored)})?"
        return self._symbol("start")

    def _symbol(self, name: str) -> str | None:
        if self._trees.get(name) is None:
            raise Unenforceable(f"its grammar does not define {name}")
        self.is_recursive |= name in self._open
        if self._open.count(name) > self._nesting:
            return None
        self._open.append(name)
        pattern = self._pattern(self._trees[name])
        self._open.pop()
        return pattern

    def _pattern(self, tree: Tree[Any]) -> str | None:
        pattern = self._written(tree)
        length = len(pattern or "")
        self._nodes += 1
        self._characters += length
        if length > MAX_PATTERN or self._nodes > MAX_NODES or self._characters > MAX_WRITTEN:
            raise _TooLarge
        return pattern

    def _written(self, tree: Tree[Any]) -> str | None:
        children: list[Any] = tree.children
        match tree.data:
            case "expansions":
                found = [each for each in map(self._pattern, children) if each is not None]
                return f"(?:{'|'.join(found)})" if len(found) > 1 else next(iter(found), None)
            case "expansion":
                steps = list(map(self._pattern, children))
                return None if None in steps else "".join(filter(None, steps))
            case "alias":
                return self._pattern(children[0])
            case "maybe":
                return self._repeated(children[0], "?")
            case "expr":
                sign, *counts = children[1:]
                return self._repeated(children[0], f"{{{','.join(counts)}}}" if counts else sign)
            case "value":
                return self._value(children[0])
            case "range":
                ends = list(map(_string, children))
                if any(len(end) != 1 for end in ends):
                    raise Unenforceable("its grammar has a range whose end is not one character")
                first, last = (rf"\x{{{ord(end):x}}}" for end in ends)
                return f"[{first}-{last}]"
            case "literal":
                return _literal(children[0])
        raise Unenforceable("its grammar uses a template")

    def _repeated(self, tree: Tree[Any], times: str) -> str | None:
        if (pattern := self._pattern(tree)) is None:
            return "" if times.startswith(("?", "*", "{0")) else None
        return f"(?:{pattern}){times}"

    def _value(self, value: Any) -> str | None:
        is_tree = isinstance(value, Tree)
        pattern = self._pattern(value) if is_tree else self._symbol(value.name)
        ends_token = _is_rule(self._open[-1]) and (is_tree or not _is_rule(value.name))
        return pattern + self._ignored if ends_token and pattern is not None else pattern


def _is_rule(name: str) -> bool:
    return name.islower()


def _literal(token: Token) -> str:
    body, mark, flags = token.rpartition(token[0])
    if token.type == "STRING":
        return f"(?{flags}:{_SPECIAL.sub(_escaped, _string(body + mark))})"
    return f"(?{flags}:{body[1:]})".replace("\\/", "/")


def _escaped(sign: re.Match[str]) -> str:
    return f"\\{sign[0]}"


def _string(quoted: str) -> str:
    try:
        return str(ast.literal_eval(quoted))
    except (SyntaxError, ValueError):
        raise Unenforceable(f"its grammar has the malformed string {quoted[:64]}") from None
