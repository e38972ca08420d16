"""How long to leave alone a session that keeps failing. Pure."""

from dataclasses import dataclass

from gateway.errors import GatewayError

FREE_FAILURES = 3
LONGEST_WAIT_SECONDS = 30
FORGIVEN_AFTER_SECONDS = 60


@dataclass(frozen=True)
class Setback:
    error: GatewayError
    failures: int
    until: float


def setback(error: GatewayError, last: Setback | None, now: float) -> Setback:
    recent = last is not None and now < last.until + FORGIVEN_AFTER_SECONDS
    failures = last.failures + 1 if last and recent else 1
    doublings = min(failures - FREE_FAILURES - 1, 10)
    wait = min(2**doublings, LONGEST_WAIT_SECONDS) if doublings >= 0 else 0
    return Setback(error, failures, now + wait)
