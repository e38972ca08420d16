"""What a route tells the pipeline besides the request."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from gateway.errors import GatewayError
from gateway.moderation.verdicts import AskedPolicy


@dataclass(frozen=True)
class Options:
    """What a caller asks of the server, where a request is what it asks of the model."""

    preferred_backend: str | None = None
    end_user: str = ""
    moderation: AskedPolicy | None = None
    keep_alive: float | None = None
    """For how many idle seconds the model should stay loaded."""
    streams: bool = False
    holds_answer: bool = True
    """Whether the route keeps all of the answer's events, where a stream lets each go."""
    field_names: Mapping[str, str] = field(default_factory=dict)
    """The route's own names for those of chat's fields that an error may name."""
    ignored: tuple[str, ...] = ()
    """The hints that the route itself has left out, as field paths."""

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        try:
            yield
        except GatewayError as error:
            if name := self.field_names.get(error.param or ""):
                if error.message.startswith(f"{error.param}: "):
                    error.message = name + error.message.removeprefix(error.param or "")
                error.param = name
            raise
