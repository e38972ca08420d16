"""Starts a gateway on loopback for the length of a benchmark."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2
import psutil


@dataclass(frozen=True)
class Served:
    url: str
    process: psutil.Process
    ready_seconds: float


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def megabytes(process: psutil.Process) -> float:
    return float(process.memory_info().rss / 1e6)


@contextmanager
def running(command: list[str], **environment: str) -> Iterator[Served]:
    """Run a server that takes `--port`, and wait until its /health is good."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryFile("w+") as log, httpx2.Client() as client:
        started = time.perf_counter()
        process = subprocess.Popen(
            [*command, "--port", str(port)], stdout=log, stderr=log, env=os.environ | environment
        )
        try:
            while process.poll() is None:
                with suppress(httpx2.TransportError):
                    if client.get(f"{url}/health").is_success:
                        break
                time.sleep(0.02)
            else:
                log.seek(0)
                sys.exit(log.read())
            yield Served(url, psutil.Process(process.pid), time.perf_counter() - started)
        finally:
            process.terminate()
            process.wait()


@contextmanager
def gateway(models: list[dict[str, Any]], **settings: Any) -> Iterator[Served]:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "models.json")
        config.write_text(json.dumps({"version": 1, "models": models, **settings}))
        command = [sys.executable, "-m", "gateway", "serve", "--config", str(config)]
        with running(command, GATEWAY_DATA_DIR=folder) as served:
            yield served
