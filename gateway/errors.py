"""The one exception that reaches users, as an HTTP error or a line on the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

Value = TypeVar("Value")


@dataclass(eq=False)
class GatewayError(Exception):
    """A failure whose message names its cause. The other fields shape the HTTP answer."""

    message: str
    status: int = 400
    param: str | None = None
    code: str | None = None
    retry_after: int | None = None
    """Seconds after which the same request may succeed. None tells clients not to retry."""
    flagged: list[int] | None = None
    """In a refusal by the pre-filter: the indexes of the messages or inputs that it flagged."""

    def __str__(self) -> str:
        return self.message


def field_path(location: tuple[int | str, ...]) -> str:
    """Spell a place in a JSON document as `messages[0].content`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in location)
    return "".join(steps).removeprefix(".")


@contextmanager
def needing_extra(name: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into advice."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"{error.name} is not installed. In the project's folder: pip install '.[{name}]'"
        raise GatewayError(message) from error


def invalid(param: str, cause: str, code: str = "invalid_value") -> GatewayError:
    return GatewayError(f"{param}: {cause}.", param=param, code=code)


def missing(param: str) -> GatewayError:
    return invalid(param, "Field required", "missing_required_parameter")


def required(value: Value | None, param: str) -> Value:
    if value is None:
        raise missing(param)
    return value


def unsupported(param: str, what: str = "This field") -> GatewayError:
    return invalid(param, f"{what} is not supported by this server", "unsupported_parameter")


def stopping() -> GatewayError:
    return GatewayError("The server is stopping.", 503, code="draining", retry_after=1)


def queue_timeout(seconds: float) -> GatewayError:
    message = f"The request waited {seconds:g} seconds for its turn. The server is overloaded."
    return GatewayError(message, 503, code="queue_timeout", retry_after=5)
