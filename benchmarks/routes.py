"""Tokens a second through each route that generates, beside chat completions."""

import argparse
import json
import time
from pathlib import Path
from random import Random
from typing import Any

import httpx2

from benchmarks.serving import gateway
from gateway.bench.prompts import TOPICS, essay
from gateway.bench.report import Spread

TOKENS = 96


def bodies(client: httpx2.Client, chance: Random) -> dict[str, dict[str, Any]]:
    """One prompt and one seed, so that every route computes the same tokens."""
    messages = essay(chance, chance.choice(TOPICS), TOKENS)["messages"]
    prompt = client.post("/tokenize", json={"messages": messages}).json()["tokens"]
    sampling = {"temperature": 0.7, "seed": chance.getrandbits(32)}
    common = sampling | {"ignore_eos": True, "stream": True}
    fields = {
        "v1/chat/completions": {"messages": messages, "max_tokens": TOKENS},
        "v1/responses": {"input": messages, "max_output_tokens": TOKENS},
        "v1/messages": {"messages": messages, "max_tokens": TOKENS},
        "v1/completions": {"prompt": prompt, "max_tokens": TOKENS},
    }
    requests: dict[str, dict[str, Any]] = {route: common | own for route, own in fields.items()}
    options = sampling | {"num_predict": TOKENS}
    requests["api/chat"] = {"model": "model", "messages": messages, "options": options}
    return {route: body | {"cache_salt": route} for route, body in requests.items()}


def tokens_in(response: httpx2.Response) -> int:
    """Ollama's API has no `ignore_eos`, so its answer may be shorter."""
    if not response.url.path.startswith("/api/"):
        return TOKENS
    return int(json.loads(response.text.splitlines()[-1])["eval_count"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", type=Path)
    parser.add_argument("--rounds", type=int, default=21)
    arguments, chance = parser.parse_args(), Random()
    speeds: dict[str, list[float]] = {}
    with (
        gateway([{"id": "model", "source": str(arguments.gguf.absolute())}]) as served,
        httpx2.Client(base_url=served.url, timeout=600) as client,
    ):
        for _ in range(arguments.rounds):
            requests = list(bodies(client, chance).items())
            chance.shuffle(requests)
            for route, body in requests:
                started = time.perf_counter()
                response = client.post(f"/{route}", content=json.dumps(body)).raise_for_status()
                seconds = time.perf_counter() - started
                speeds.setdefault(route, []).append(tokens_in(response) / seconds)
    for route, own in speeds.items():
        ratios = [a / b for a, b in zip(own, speeds["v1/chat/completions"], strict=True)]
        print(f"{route}: {Spread.of(own)} tokens/s, {Spread.of(ratios)} times chat's")


if __name__ == "__main__":
    main()
