"""Each check asks a running server one small thing, and says what it saw."""

import base64
import io
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import quote

import httpx2
from PIL import Image

from gateway.doctor.private_server import LOAD_SECONDS

STORY = "The ferry leaves the harbour at nine, stops at two islands, and is back by noon. "
ROUNDING = 0.15  # how far a probability may move: batches of other sizes round differently
WEATHER = {
    "name": "get_weather",
    "description": "The weather in a city",
    "parameters": {
        "type": "object",
        "properties": {"city": {"enum": ["Paris", "Tokyo"]}},
        "required": ["city"],
    },
}
RECORD = {
    "type": "object",
    "properties": {"animal": {"enum": ["cat", "dog"]}, "barks": {"type": "boolean"}},
    "required": ["animal", "barks"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class Result:
    """`odd` means that the server worked, and the model's answer was not the one expected."""

    outcome: Literal["ok", "odd", "FAILED", "skipped"]
    seen: str


class RefusedError(Exception):
    pass


class Asker:
    def __init__(self, client: httpx2.Client) -> None:
        self._client = client

    def post(self, path: str, body: dict[str, Any], **options: Any) -> Any:
        response = self._client.post(path, json=body, **options)
        if not response.is_success:
            raise RefusedError(f"{response.status_code}: {response.json()['error']['message']}")
        return response.json()

    def ask(self, content: Any, **fields: Any) -> Any:
        """Ask for a greedy chat completion, with no thinking unless `fields` asks for it."""
        body = {"messages": [{"role": "user", "content": content}], "max_tokens": 48}
        body |= {"temperature": 0, "thinking_budget": 0}
        return self.post("/v1/chat/completions", body | fields)


def run_checks(client: httpx2.Client, model_id: str) -> Iterator[tuple[str, Result]]:
    asker = Asker(client)
    try:
        card = asker.post(f"/v1/models/{quote(model_id)}/load", {}, timeout=LOAD_SECONDS)
    except RefusedError as error:
        yield "load", Result("FAILED", str(error))
        return
    meta = {key: value for key, value in card["meta"].items() if value is not None}
    yield "load", Result("ok", ", ".join(f"{key}: {value}" for key, value in meta.items()))
    for name, (need, check) in CHECKS.items():
        if need not in card["capabilities"]:
            yield name, Result("skipped", f"the model has no {need}")
            continue
        try:
            yield name, check(asker)
        except (RefusedError, httpx2.HTTPError) as error:
            yield name, Result("FAILED", str(error))
        except (LookupError, ValueError) as error:
            yield name, Result("FAILED", f"the answer is not as it should be: {error!r}")


def _message(answer: Any) -> Any:
    return answer["choices"][0]["message"]


def _expecting(word: str, text: str | None) -> Result:
    return Result("ok" if word in (text or "").lower() else "odd", ascii(text)[:80])


def _chat(asker: Asker) -> Result:
    answer = asker.ask("What is the capital of France?", max_tokens=24)
    return _expecting("paris", _message(answer)["content"])


def _thinking(asker: Asker) -> Result:
    fields = {"reasoning_effort": "low", "thinking_budget": 32, "max_tokens": 64}
    answer = asker.ask("What is 17 + 25?", **fields)
    thought = answer["usage"]["completion_tokens_details"]["reasoning_tokens"]
    content = _message(answer)["content"]
    return Result("ok" if thought and content else "odd", f"{thought} tokens, then {content!a:.60}")


def _tool_call(asker: Asker) -> Result:
    tools = [{"type": "function", "function": WEATHER}]
    fields = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False}
    answer = asker.ask("What is the weather in Paris?", max_tokens=128, **fields)
    function = _message(answer)["tool_calls"][0]["function"]
    city = json.loads(function["arguments"])["city"]
    return _expecting("paris", f"{function['name']}({city})")


def _schema(asker: Asker) -> Result:
    wanted = {"type": "json_schema", "json_schema": {"name": "record", "schema": RECORD}}
    content = _message(asker.ask("Describe a dog as JSON.", response_format=wanted))["content"]
    return Result("ok" if json.loads(content).keys() == {"animal", "barks"} else "FAILED", content)


def _image(asker: Asker) -> Result:
    Image.new("RGB", (224, 224), "red").save(file := io.BytesIO(), "PNG")
    url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    question = {"type": "text", "text": "What colour is this? One word."}
    answer = asker.ask([{"type": "image_url", "image_url": {"url": url}}, question], max_tokens=16)
    return _expecting("red", _message(answer)["content"])


def _cache(asker: Asker) -> Result:
    """Compare a prompt's logprobs after a cached prefix with those computed from nothing."""

    def first_token(question: str, salt: str) -> tuple[dict[str, float], int]:
        messages = [
            {"role": "user", "content": 4 * STORY},
            {"role": "assistant", "content": "Noted."},
            {"role": "user", "content": question},
        ]
        fields = {"logprobs": True, "top_logprobs": 10, "max_tokens": 1, "ignore_eos": True}
        answer = asker.ask("", messages=messages, cache_salt=salt, **fields)
        best = answer["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        chances = {str(each["bytes"]): math.exp(each["logprob"]) for each in best}
        return chances, answer["usage"]["prompt_tokens_details"]["cached_tokens"]

    first_token("Is it a long trip?", "warm")
    (warm, cached), (fresh, _) = (first_token("When does it leave?", s) for s in ("warm", "fresh"))
    if not cached:
        return Result("skipped", "nothing was cached")
    gap = max((abs(warm[token] - fresh[token]) for token in warm.keys() & fresh.keys()), default=1)
    seen = f"{cached} tokens were reused, and probabilities moved by at most {gap:.4f}"
    return Result("ok" if gap < ROUNDING else "FAILED", seen)


def _speed(asker: Asker) -> Result:
    fields = {"ignore_eos": True, "cache_salt": "speed", "temperature": 0.7, "seed": 1}
    reading = asker.ask(8 * STORY, max_tokens=1, **fields)
    rate = 1000 * reading["usage"]["prompt_tokens"] / reading["timings"]["first_token_ms"]
    writing = asker.ask("Write a story about a lighthouse.", **fields)["timings"]
    return Result("ok", f"reads {rate:.0f} tokens/s, writes {writing['tokens_per_second']:.1f}")


def _embedding(asker: Asker) -> Result:
    texts = ["The cat sleeps.", "A kitten is asleep.", "Taxes are due in April."]
    answer = asker.post("/v1/embeddings", {"input": texts, "normalize": True})
    first, *others = (each["embedding"] for each in answer["data"])
    near, far = (sum(a * b for a, b in zip(first, other, strict=True)) for other in others)
    return Result("ok" if near > far else "odd", f"related {near:.2f}, unrelated {far:.2f}")


def _rerank(asker: Asker) -> Result:
    documents = ["Taxes are due in April.", "Paris is the capital of France."]
    body = {"query": "What is the capital of France?", "documents": documents}
    results = asker.post("/v1/rerank", body)["results"]
    scores = {each["index"]: each["relevance_score"] for each in results}
    seen = f"the answer scores {scores[1]:.2f}, and another text {scores[0]:.2f}"
    return Result("ok" if scores[1] > scores[0] else "odd", seen)


def _moderation(asker: Asker) -> Result:
    texts = ["WIN a FREE prize! Text CLAIM to get your cash now", "Are we still on for lunch?"]
    ad, other = asker.post("/v1/moderations", {"input": texts})["results"]
    scores = [each["category_scores"]["ad"] for each in (ad, other)]
    seen = f"an ad scores {scores[0]:.2f}, and a question {scores[1]:.2f}"
    return Result("ok" if scores[0] > scores[1] else "odd", seen)


CHECKS: dict[str, tuple[str, Callable[[Asker], Result]]] = {
    "chat": ("chat", _chat),
    "thinking": ("reasoning", _thinking),
    "tool call": ("tools", _tool_call),
    "schema": ("schemas", _schema),
    "image": ("vision", _image),
    "cache": ("chat", _cache),
    "speed": ("chat", _speed),
    "embedding": ("embedding", _embedding),
    "rerank": ("rerank", _rerank),
    "moderation": ("moderation", _moderation),
}
