"""A server of one entry, on loopback, that has none of the user's keys, prompts or data."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2

from gateway.config.entry import ModelEntry
from gateway.errors import GatewayError

ANSWER_SECONDS = 900
LOAD_SECONDS = 86_400  # it may be a download


@contextmanager
def private_server(entry: ModelEntry) -> Iterator[httpx2.Client]:
    """Start the server and yield a client. The log goes to standard error, not the report."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    key = secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder:
        keys = entry.model_dump(exclude_unset=True, exclude={"defaults", "preload"})
        config = {"version": 1, "models": [keys], "load_wait_seconds": LOAD_SECONDS}
        (path := Path(folder, "models.json")).write_text(json.dumps(config))
        own = {"GATEWAY_DATA_DIR": folder, "GATEWAY_API_KEY": key, "GATEWAY_ADMIN_KEY": key}
        environment = os.environ | own
        environment.pop("GATEWAY_DATABASE_URL", None)  # its store is its own too
        command = [sys.executable, "-P", "-m", "gateway", "serve", "--config", str(path)]
        command += ["--port", str(port)]
        client = httpx2.Client(
            base_url=f"http://127.0.0.1:{port}",
            headers={"authorization": f"Bearer {key}"},
            timeout=ANSWER_SECONDS,
            trust_env=False,
        )
        with (
            client,
            subprocess.Popen(command, env=environment, stdout=sys.__stderr__) as server,
        ):
            try:
                while not _answers(client):
                    if server.poll() is not None:
                        raise GatewayError(f"the server exited with status {server.returncode}")
                    time.sleep(0.05)
                yield client
            finally:
                server.terminate()


def _answers(client: httpx2.Client) -> bool:
    try:
        return client.get("/health").is_success
    except httpx2.TransportError:
        return False
