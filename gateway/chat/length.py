"""Refuses a prompt that cannot fit."""

from gateway.errors import GatewayError

MAX_CHARACTERS_PER_TOKEN = 32  # real text has about 4


def check_characters(characters: int, context: int, param: str = "messages") -> None:
    """A quick test for text that is too long to be worth reading at all."""
    limit = context * MAX_CHARACTERS_PER_TOKEN
    if characters > limit:
        raise too_long(
            f"{characters} characters, and at most {limit} are tokenized", context, param
        )


def too_long(size: str, context: int, param: str = "messages") -> GatewayError:
    return GatewayError(
        f"This model's maximum context length is {context} tokens. "
        f"However, your {param} resulted in {size}.",
        param=param,
        code="context_length_exceeded",
    )
