"""Asks each engine for this machine's backends, in a process that exits with what it imported."""

import asyncio
import os
import sys

import msgspec

from gateway.engines.registry import adapter_class, engine_names
from gateway.errors import GatewayError
from gateway.sessions.process import python_module


class EngineInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    backends: list[str]
    error: str | None = None


async def probe_engines() -> dict[str, EngineInfo]:
    process = await asyncio.create_subprocess_exec(
        *python_module(__name__), stdout=asyncio.subprocess.PIPE
    )
    output, _ = await process.communicate()
    if not output:
        message = f"The search for devices crashed with status {process.returncode}."
        raise GatewayError(message, status=500, code="probe_failed")
    return {engine.name: engine for engine in msgspec.json.decode(output, type=list[EngineInfo])}


def describe_engine(name: str) -> EngineInfo:
    try:
        return EngineInfo(name, [backend.lower() for backend in adapter_class(name).backends()])
    except Exception as error:  # one broken engine must not hide the others
        return EngineInfo(name, [], repr(error))


if __name__ == "__main__":
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as result:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # drivers print as they start
        result.write(msgspec.json.encode([describe_engine(name) for name in engine_names()]))
