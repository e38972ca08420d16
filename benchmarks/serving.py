"""Starts a server on loopback for the length of a benchmark."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
import psutil


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def megabytes(process: psutil.Process) -> float:
    return float(process.memory_info().rss / 1e6)


class Served:
    """A server that takes `--port`. It keeps its address over a restart."""

    process: psutil.Popen
    ready_seconds: float

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._command = [*command, "--port", str(port)]
        self._environment = os.environ | environment

    def start(self) -> None:
        """Returns once /health is good."""
        with tempfile.TemporaryFile("w+") as log, httpx2.Client() as client:
            started = time.perf_counter()
            self.process = psutil.Popen(
                self._command, stdout=log, stderr=log, env=self._environment
            )
            while self.process.poll() is None:
                with suppress(httpx2.TransportError):
                    if client.get(f"{self.url}/health").is_success:
                        self.ready_seconds = time.perf_counter() - started
                        return
                time.sleep(0.02)
            log.seek(0)
            sys.exit(log.read())

    def stop(self) -> None:
        if hasattr(self, "process") and self.process.poll() is None:
            self.process.terminate()
            self.process.wait()

    def megabytes(self) -> float:
        """The resident memory of all its processes."""
        return megabytes(self.process) + sum(map(megabytes, self.process.children(recursive=True)))


@contextmanager
def running(command: list[str], **environment: str) -> Iterator[Served]:
    served = Served(command, environment)
    try:
        served.start()
        yield served
    finally:
        served.stop()


@contextmanager
def gateway(
    models: list[dict[str, Any]], environment: dict[str, str] | None = None, **settings: Any
) -> Iterator[Served]:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "models.json")
        config.write_text(json.dumps({"version": 1, "models": models, **settings}))
        program, options = [sys.executable, "-m", "gateway"], ["--config", str(config)]
        for model in models:
            # While its encoder downloads, a classifier answers with the quicker n-grams alone.
            if model.get("engine") == "classifier":
                subprocess.run([*program, "pull", model["id"], *options], check=True)
        # An empty store, whatever database this shell names.
        os.environ.pop("GATEWAY_DATABASE_URL", None)
        variables = {"GATEWAY_DATA_DIR": folder, **(environment or {})}
        with running([*program, "serve", *options], **variables) as served:
            yield served
