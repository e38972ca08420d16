"""A model's chat template, rendered as transformers renders it, in a sandbox."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, TemplateSyntaxError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from gateway.chat.prompt.quoting import as_typed
from gateway.errors import GatewayError

MAX_ERROR_CHARACTERS = 500  # a template's error may repeat a whole message


class ChatTemplate:
    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
        )
        environment.filters["tojson"] = _to_json
        environment.globals["raise_exception"] = _raise_exception
        environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
        try:
            self._template = environment.from_string(source)
        except TemplateSyntaxError as error:
            message = f"its chat template is broken on line {error.lineno}: {error.message}"
            raise GatewayError(message) from error
        self._fixed = {
            **special_tokens,
            "documents": None,
            "add_generation_prompt": True,
        }

    def render(
        self,
        messages: list[dict[str, Any]],
        arguments: Mapping[str, Any],
        tools: list[dict[str, Any]] | None = None,
    ) -> str:
        variables = {**self._fixed, "messages": messages, "tools": tools}
        if reserved := sorted(arguments.keys() & variables.keys()):
            message = f"chat_template_kwargs cannot set {reserved[0]!r}."
            raise GatewayError(message, param="chat_template_kwargs")
        try:
            return self._template.render({**arguments, **variables})
        except Exception as error:  # a template is a program, and can fail in any way
            cause = as_typed(str(error))
            if len(cause) > MAX_ERROR_CHARACTERS:
                cause = f"{cause[:MAX_ERROR_CHARACTERS]}…"
            message = f"The model's chat template refused these messages: {cause}"
            raise GatewayError(message, param="messages") from error


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's text for training, and renders as its body."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Replace Jinja's `tojson`, whose HTML escapes and sorted keys no model was trained on."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)
