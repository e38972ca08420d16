"""Asks engines about backends and models, in a process that exits with what it imported."""

import asyncio

import msgspec

from gateway.config.entry import ModelEntry
from gateway.engines.adapter import ModelDetails
from gateway.engines.registry import engine_names
from gateway.errors import GatewayError
from gateway.sessions.process import python_module
from gateway.sessions.protocol import EngineInfo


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
    command = [*python_module("gateway.sessions.worker.probe"), subject]
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
    output, _ = await process.communicate(b"\n".join(questions))
    answers = output.splitlines()
    return answers + [b""] * (len(questions) - len(answers))
