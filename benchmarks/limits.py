"""How quickly each input past its limit is refused, and how costs grow below the limits.

The server runs with 2 GB of data memory for each process.
"""

import argparse
import json
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx2

from benchmarks.serving import gateway

CHAT = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello"}]


def chat(**fields: Any) -> bytes:
    return json.dumps({"messages": HELLO, "max_tokens": 1} | fields).encode()


def tools(count: int, salt: object = "") -> list[dict[str, Any]]:
    schema = {"type": "object", "properties": {f"a{salt}": {"type": "string"}}}
    return [{"function": {"name": f"f{index}", "parameters": schema}} for index in range(count)]


def schema_of(schema: dict[str, Any]) -> bytes:
    return chat(response_format={"type": "json_schema", "json_schema": {"schema": schema}})


def too_much() -> Iterator[tuple[str, str, bytes | Iterator[bytes]]]:
    yield "body", CHAT, bytes(100 * 2**20)
    yield "chunked body", CHAT, (b" " * 2**20 for _ in range(100))
    yield "depth", CHAT, b"[" * 10**6
    yield "values", CHAT, b"[" + b"{}," * (20 * 10**6)
    yield "messages", CHAT, chat(messages=HELLO * 500_000)
    yield "tools", CHAT, chat(tools=tools(100_000))
    yield "schema size", CHAT, schema_of({"enum": list(map(str, range(10**6)))})
    yield (
        "schema bounds",
        CHAT,
        schema_of({"type": "array", "minItems": 10**9, "uniqueItems": True}),
    )
    yield "n", CHAT, chat(n=10**9)
    yield "stop strings", CHAT, chat(stop=["a"] * 10**6)
    yield "prompt", CHAT, chat(messages=[{"role": "user", "content": "word " * (15 * 10**6)}])
    yield "system prompt", CHAT, chat(messages=[{"role": "system", "content": "a" * (75 * 10**6)}])
    yield "token ids", "/v1/completions", json.dumps({"prompt": [1] * 1_900_000}).encode()
    yield "items", "/v1/responses", json.dumps({"input": HELLO * 500_000}).encode()
    yield "texts", "/predict", json.dumps({"texts": ["a"] * 10**6}).encode()


def milliseconds(send: Callable[[int], httpx2.Response]) -> float:
    times = []
    for attempt in range(9):
        started = time.perf_counter()
        send(attempt).raise_for_status()
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


def costs(client: httpx2.Client, scale: int) -> dict[str, float]:
    for _ in range(200 * scale - (200 if scale > 1 else 0)):
        client.post(CHAT, content=chat(store=True, metadata={"a": "b"}))
    messages = chat(messages=HELLO * 20 * scale)
    return {
        "messages": milliseconds(lambda _: client.post(CHAT, content=messages)),
        "tools": milliseconds(lambda n: client.post(CHAT, content=chat(tools=tools(8 * scale, n)))),
        "stored rows, a page": milliseconds(lambda _: client.get(CHAT)),
        "stored rows, searched": milliseconds(lambda _: client.get(f"{CHAT}?metadata[a]=c")),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", type=Path, help="a tiny chat model with tool calls")
    models = [{"id": "chat", "source": str(parser.parse_args().gguf.absolute())}]
    models += [{"id": "ads", "engine": "classifier", "source": "builtin:ads"}]
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
    with (
        gateway(models, moderation={"model": "ads"}) as served,
        httpx2.Client(base_url=served.url, timeout=600) as client,
    ):
        client.post(CHAT, content=chat(tools=tools(1))).raise_for_status()
        for name, route, body in too_much():
            started = time.perf_counter()
            response = client.post(route, content=body)
            seconds, code = time.perf_counter() - started, response.json()["error"]["code"]
            print(f"{name}: {response.status_code} {code} in {seconds:.2f} s")
        usual, tenfold = costs(client, 1), costs(client, 10)
        for name in usual:
            print(f"ten times the {name}: {tenfold[name] / usual[name]:.1f} times the time")


if __name__ == "__main__":
    main()
