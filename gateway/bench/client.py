"""Sends streamed chat completions, and notes when each token arrives."""

import json
import time
from dataclasses import dataclass

import httpx2

from gateway.bench.workloads import Request
from gateway.errors import GatewayError


@dataclass(frozen=True)
class Trace:
    sent: float
    arrivals: list[float]
    """When each chunk with text came."""
    ended: float
    tokens: int


async def first_model(client: httpx2.AsyncClient) -> str:
    response = await client.get("models")
    await _check(response)
    return str(response.json()["data"][0]["id"])


async def trace_stream(client: httpx2.AsyncClient, model: str, request: Request) -> Trace:
    body = {**request, "model": model, "stream": True, "stream_options": {"include_usage": True}}
    arrivals, tokens = [], None
    sent = time.perf_counter()
    async with client.stream("POST", "chat/completions", json=body) as response:
        await _check(response)
        async for line in response.aiter_lines():
            data = line.removeprefix("data:").strip()
            if not line.startswith("data:") or data == "[DONE]":
                continue
            chunk = json.loads(data)
            if chunk.get("error"):
                raise GatewayError(f"{response.url} failed in a stream: {chunk['error']}")
            deltas = [choice.get("delta") or {} for choice in chunk.get("choices") or []]
            if any(delta.get("content") or delta.get("reasoning_content") for delta in deltas):
                arrivals.append(time.perf_counter())
            if chunk.get("usage"):
                tokens = chunk["usage"]["completion_tokens"]
    if tokens is None:  # a chunk may hold several tokens, so counting chunks would mislead
        raise GatewayError(f"{response.url} sent no usage, so its tokens cannot be counted")
    return Trace(sent, arrivals, time.perf_counter(), tokens)


async def _check(response: httpx2.Response) -> None:
    if not response.is_success:
        await response.aread()
        raise GatewayError(f"{response.url} answered {response.status_code}: {response.text[:500]}")
