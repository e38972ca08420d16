"""Sends streamed chat completions, and notes when each token arrives."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

import httpx2

from gateway.bench.prompts import Request
from gateway.errors import GatewayError


@dataclass(frozen=True)
class Trace:
    sent: float
    arrivals: list[float]
    """When each chunk with text came."""
    ended: float
    tokens: int
    text: str


@dataclass(frozen=True)
class Client:
    url: str
    model: str
    http: httpx2.AsyncClient

    async def ask(self, request: Request, begun: asyncio.Event | None = None) -> Trace:
        """`begun` is set at the first text, or at the end if there is none."""
        arrivals, texts, tokens = [], [], None
        begun, sent = begun or asyncio.Event(), time.perf_counter()
        with _blaming(self.url):
            async for chunk in self._chunks(request):
                for choice in chunk.get("choices") or []:
                    delta = choice.get("delta") or {}
                    if delta.get("content") or delta.get("reasoning_content"):
                        arrivals.append(time.perf_counter())
                        texts.append(delta.get("content") or "")
                        begun.set()
                if chunk.get("usage"):
                    tokens = chunk["usage"]["completion_tokens"]
        begun.set()
        if tokens is None:  # a chunk may hold several tokens, so counting chunks would mislead
            raise GatewayError(f"{self.url} sent no usage, so its tokens cannot be counted")
        return Trace(sent, arrivals, time.perf_counter(), tokens, "".join(texts))

    async def _chunks(self, request: Request) -> AsyncIterator[dict[str, Any]]:
        body = request | {"model": self.model, "stream": True}
        body["stream_options"] = {"include_usage": True}
        async with self.http.stream("POST", "chat/completions", json=body) as response:
            await _check(response)
            async for line in response.aiter_lines():
                data = line.removeprefix("data:").strip()
                if line.startswith("data:") and data != "[DONE]":
                    if (chunk := json.loads(data)).get("error"):
                        raise GatewayError(f"{self.url} failed in a stream: {chunk['error']}")
                    yield chunk


@asynccontextmanager
async def connect(url: str, model: str | None, api_key: str | None) -> AsyncIterator[Client]:
    with _blaming(url):
        http = httpx2.AsyncClient(
            base_url=url if httpx2.URL(url).path.strip("/") else f"{url.rstrip('/')}/v1",
            headers={"authorization": f"Bearer {api_key}"} if api_key else None,
            timeout=600,
            limits=httpx2.Limits(max_keepalive_connections=0),  # some servers hang up unannounced
        )
    async with http:
        if model is None:
            with _blaming(url):
                await _check(response := await http.get("models"))
                model = str(response.json()["data"][0]["id"])
        yield Client(url, model, http)


@contextmanager
def _blaming(url: str) -> Iterator[None]:
    try:
        yield
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise GatewayError(f"cannot talk to {url}: {error!r}") from error
    except (ValueError, LookupError) as error:
        raise GatewayError(f"{url} does not answer as OpenAI's API does: {error!r}") from error


async def _check(response: httpx2.Response) -> None:
    if not response.is_success:
        await response.aread()
        raise GatewayError(f"{response.url} answered {response.status_code}: {response.text[:500]}")
