"""Answers a line of JSON for each engine or entry on standard input, and exits."""

import os
import sys
from contextlib import suppress

import msgspec

from gateway.config.entry import ModelEntry
from gateway.engines.adapter import ModelDetails
from gateway.engines.registry import adapter_class
from gateway.sessions.protocol import EngineInfo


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
