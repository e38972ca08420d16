"""Sends streamed chat completions, and notes when each token arrives."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from random import Random
from typing import Any

import httpx2

from gateway.bench.prompts import Request, record
from gateway.errors import GatewayError

# OpenAI's code, and llama-server's type.
CONTEXT_ERRORS = ("context_length_exceeded", "exceed_context_size_error")


class ContextExceededError(GatewayError):
    """The server refused a prompt as too long."""


@dataclass(frozen=True)
class Trace:
    sent: float
    arrivals: list[float]
    """When each chunk with text came."""
    ended: float
    tokens: int
    text: str
    prompt_tokens: int
    cached_tokens: int | None
    """None if the server does not say."""


@dataclass(frozen=True)
class Client:
    url: str
    model: str
    http: httpx2.AsyncClient

    async def ask(self, request: Request, begun: asyncio.Event | None = None) -> Trace:
        """Send a request and time it. Set `begun` at the first text, or else at the end."""
        arrivals, texts, usage = [], [], None
        begun, sent = begun or asyncio.Event(), time.perf_counter()
        with _blaming(self.url):
            async for chunk in self._chunks(request):
                for choice in chunk.get("choices") or []:
                    delta = choice.get("delta") or {}
                    if delta.get("content") or delta.get("reasoning_content"):
                        arrivals.append(time.perf_counter())
                        texts.append(delta.get("content") or "")
                        begun.set()
                usage = chunk.get("usage") or usage
            begun.set()
            if usage is None:  # a chunk may hold several tokens, so counting chunks would mislead
                raise GatewayError(f"{self.url} sent no usage, so its tokens cannot be counted")
            return Trace(
                sent,
                arrivals,
                ended=time.perf_counter(),
                tokens=usage["completion_tokens"],
                text="".join(texts),
                prompt_tokens=usage["prompt_tokens"],
                cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
            )

    async def warm_up(self, *, grammar: bool = False) -> None:
        """Make the server load the model, and whatever else a first request loads."""
        request = record(Random(), free_text=True) | {"max_tokens": 4}
        if not grammar:
            del request["response_format"]
        await self.ask(request)

    async def restart(self) -> float:
        """Replace a gateway's worker, as a model swap does. Return the time when it was ready."""
        with _blaming(self.url):
            await _check(await self.http.post(f"models/{self.model}/unload"))
        await self.warm_up()
        return time.perf_counter()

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
        too_long = any(name in response.text for name in CONTEXT_ERRORS)
        kind = ContextExceededError if too_long else GatewayError
        raise kind(f"{response.url} answered {response.status_code}: {response.text[:500]}")
