"""Answers a line of JSON for each engine or entry on standard input, and exits."""

import os
import sys

import msgspec

from gateway.config.entry import ModelEntry
from gateway.engines.registry import adapter_class
from gateway.errors import GatewayError
from gateway.sessions.protocol import EngineInfo, Finding
from gateway.startup import begin_startup


def describe_engine(name: str) -> EngineInfo:
    try:
        return EngineInfo(name, [backend.lower() for backend in adapter_class(name).backends()])
    except Exception as error:  # one broken engine must not hide the others
        return EngineInfo(name, [], repr(error))


def _describe_model(line: str) -> Finding:
    entry = ModelEntry.model_validate_json(line)
    try:
        adapter = adapter_class(entry.engine)
        return adapter.describe(entry, lambda _: None) if adapter.is_pulled(entry) else None
    except Exception as error:
        return str(error) if isinstance(error, GatewayError) else repr(error)


if __name__ == "__main__":
    begin_startup()
    describe = describe_engine if sys.argv[1] == "engines" else _describe_model
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0) as result:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # drivers print as they start
        for question in sys.stdin.buffer.read().splitlines():
            result.write(msgspec.json.encode(describe(question.decode())) + b"\n")
