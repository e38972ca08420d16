"""Runs the shipped HAProxy configuration on loopback."""

import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from benchmarks.serving import free_port

CONFIGURATION = Path(__file__).parents[1] / "deploy" / "haproxy.cfg"


@contextmanager
def haproxy(replicas: list[str]) -> Iterator[str]:
    """Yield the proxy's URL. Only its address and those of its three replicas are changed."""
    address, urls = f"127.0.0.1:{free_port()}", iter(replicas)
    text = CONFIGURATION.read_text().replace("127.0.0.1:8080", address)
    text = re.sub(r"10\.0\.0\.\d:8000", lambda _: next(urls).removeprefix("http://"), text)
    with tempfile.NamedTemporaryFile("w") as file:
        print(text, file=file, flush=True)
        with subprocess.Popen(["haproxy", "-db", "-f", file.name]) as process:
            try:
                while not _is_up(f"http://{address}"):
                    assert process.poll() is None
                    time.sleep(0.02)
                yield f"http://{address}"
            finally:
                process.terminate()


def _is_up(url: str) -> bool:
    with suppress(httpx2.TransportError):
        return httpx2.get(f"{url}/health", verify=False).is_success
    return False
