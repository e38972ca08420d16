"""Asks engines about backends and models, in a process that exits with what it imported."""

import asyncio
import os
import signal
from contextlib import suppress

import msgspec

from gateway.config.entry import ModelEntry
from gateway.engines.registry import engine_names
from gateway.errors import GatewayError
from gateway.sessions.process import python_module
from gateway.sessions.protocol import EngineInfo, Finding

ANSWER_SECONDS = 60  # for each engine or model; a driver may take ten to start
ANSWER_BYTES = 2**26  # asyncio's default is 64 KB, and an engine may report long settings


async def probe_engines(only: str | None) -> dict[str, EngineInfo]:
    names = [only] if only else engine_names()
    lines = await _probe("engines", [name.encode() for name in names])
    if len(lines) < len(names):
        cause = f"crashed, or took over {ANSWER_SECONDS} s, in the engine {names[len(lines)]}"
        message = f"The search for devices {cause}."
        raise GatewayError(message, status=500, code="probe_failed")
    engines = [msgspec.json.decode(line, type=EngineInfo) for line in lines]
    return {engine.name: engine for engine in engines}


async def probe_models(entries: list[ModelEntry]) -> list[Finding]:
    """Describe the entries, stopping before the first at which the probe crashed or hung."""
    lines = await _probe(
        "models", [entry.model_dump_json(exclude_unset=True).encode() for entry in entries]
    )
    return [msgspec.json.decode(line, type=Finding) for line in lines]


async def _probe(subject: str, questions: list[bytes]) -> list[bytes]:
    """Return the probe's answer to each question, stopping at the first that goes unanswered."""
    pipe = asyncio.subprocess.PIPE
    command = [*python_module("gateway.sessions.worker.probe"), subject]
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, limit=ANSWER_BYTES
    )
    assert process.stdin
    assert process.stdout
    answers = []
    try:
        process.stdin.write(b"\n".join(questions))
        process.stdin.close()
        with suppress(TimeoutError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            for _ in questions:
                async with asyncio.timeout(ANSWER_SECONDS):
                    answers.append(await process.stdout.readuntil())
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):  # kill() would reap it behind asyncio's back
                os.kill(process.pid, signal.SIGKILL)
        with suppress(TimeoutError):  # a process that is stuck in a driver outlives a kill
            await asyncio.wait_for(process.wait(), 1)
    return answers
