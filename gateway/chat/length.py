"""Refuses a prompt that cannot fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gateway.errors import GatewayError

MAX_CHARACTERS_PER_TOKEN = 32  # real text has about 4
TOO_LONG = "context_length_exceeded"


def check_characters(characters: int, context: int, param: str = "messages") -> None:
    """Refuse text that is too long to be worth tokenizing."""
    limit = context * MAX_CHARACTERS_PER_TOKEN
    if characters > limit:
        raise too_long(
            f"{characters} characters, and at most {limit} are tokenized", context, param
        )


def counted_tokens(context: int) -> int:
    """Return how many tokens are counted, so that a refusal can tell a client how much to cut."""
    return 2 * context


def token_count(tokens: int, context: int) -> str:
    counted = counted_tokens(context)
    return f"over {counted} tokens" if tokens > counted else f"{tokens} tokens"


def too_long(size: str, context: int, param: str = "messages") -> GatewayError:
    return GatewayError(
        f"This model's maximum context length is {context} tokens. "
        f"However, your {param} resulted in {size}.",
        param=param,
        code=TOO_LONG,
    )


@contextmanager
def after_truncation() -> Iterator[None]:
    """Add to a context-length error raised in the block that dropping turns cannot help."""
    try:
        yield
    except GatewayError as error:
        if error.code != TOO_LONG or error.param != "messages":
            raise
        cause = "Truncation cannot help: that is only the system messages, tools and last turn."
        raise replace(error, message=f"{error.message} {cause}") from None
