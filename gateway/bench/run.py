"""Runs workloads against a server."""

import asyncio
import random

import httpx2

from gateway.bench.client import Trace, first_model, trace_stream
from gateway.bench.report import Result, summarise
from gateway.bench.workloads import WORKLOADS
from gateway.errors import GatewayError


async def run_benchmark(
    url: str, workloads: list[str], *, rounds: int, model: str | None, api_key: str | None
) -> list[Result]:
    """Workloads take turns, so that a busy moment on the machine touches all of them alike."""
    chance = random.Random()
    traces: dict[str, list[list[Trace]]] = {name: [] for name in workloads}
    try:
        async with httpx2.AsyncClient(
            base_url=url if httpx2.URL(url).path.strip("/") else f"{url.rstrip('/')}/v1",
            headers={"authorization": f"Bearer {api_key}"} if api_key else None,
            timeout=600,
        ) as client:
            model = model or await first_model(client)
            warm_up = {**WORKLOADS["solo"](chance)[0], "max_tokens": 4}
            await trace_stream(client, model, warm_up)
            for _ in range(rounds):
                for name, results in traces.items():
                    streams = [
                        trace_stream(client, model, each) for each in WORKLOADS[name](chance)
                    ]
                    results.append(await asyncio.gather(*streams))
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise GatewayError(f"cannot talk to {url}: {error!r}") from error
    except (ValueError, LookupError) as error:
        raise GatewayError(f"{url} does not answer as OpenAI's API does: {error!r}") from error
    return [summarise(name, results) for name, results in traces.items()]
