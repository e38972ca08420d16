"""Asks engines about backends and models, in a process that exits with what it imported."""

import asyncio
import os
import sys
from contextlib import suppress

import msgspec

from gateway.config.entry import ModelEntry
from gateway.engines.adapter import ModelDetails
from gateway.engines.registry import adapter_class, engine_names
from gateway.errors import GatewayError
from gateway.sessions.process import python_module


class EngineInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    backends: list[str]
    error: str | None = None


async def probe_engines() -> dict[str, EngineInfo]:
    lines = await _probe("engines", [name.encode() for name in engine_names()])
    if not all(lines):
        raise GatewayError("The search for devices crashed.", status=500, code="probe_failed")
    engines = [msgspec.json.decode(line, type=EngineInfo) for line in lines]
    return {engine.name: engine for engine in engines}


async def probe_models(entries: list[ModelEntry]) -> list[ModelDetails | None]:
    lines = await _probe("models", [entry.model_dump_json().encode() for entry in entries])
    return [msgspec.json.decode(line or b"null", type=ModelDetails | None) for line in lines]


async def _probe(subject: str, questions: list[bytes]) -> list[bytes]:
    """A line for each line. Those after a crash are empty."""
    pipe = asyncio.subprocess.PIPE
    command = [*python_module(__name__), subject]
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
    output, _ = await process.communicate(b"\n".join(questions))
    answers = output.splitlines()
    return answers + [b""] * (len(questions) - len(answers))


def describe_engine(name: str) -> EngineInfo:
    try:
        return EngineInfo(name, [backend.lower() for backend in adapter_class(name).backends()])
    except Exception as error:  # one broken engine must not hide the others
        return EngineInfo(name, [], repr(error))


def _describe_model(line: str) -> ModelDetails | None:
    entry = ModelEntry.model_validate_json(line)
    with suppress(Exception):  # its load will name the cause
        if (adapter := adapter_class(entry.engine)).is_pulled(entry):
            return adapter.describe(entry, lambda _: None)
    return None


if __name__ == "__main__":
    describe = describe_engine if sys.argv[1] == "engines" else _describe_model
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0) as result:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # drivers print as they start
        for question in sys.stdin.buffer.read().splitlines():
            result.write(msgspec.json.encode(describe(question.decode())) + b"\n")
