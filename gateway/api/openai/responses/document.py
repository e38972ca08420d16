"""The response object."""

import time
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from gateway.api.core.answers import Answering, Timings
from gateway.api.core.moderation import response_moderation
from gateway.api.core.provenance import Provenance
from gateway.api.openai.responses.request import ResponseRequest
from gateway.neutral.events import Finished


class ResponseUsage(TypedDict):
    input_tokens: int
    input_tokens_details: dict[str, int]
    output_tokens: int
    output_tokens_details: dict[str, int]
    total_tokens: int


class ResponseObject(Provenance):
    id: str
    object: Literal["response"]
    created_at: int
    completed_at: int | None
    model: str
    status: Literal["in_progress", "completed", "incomplete"]
    error: None
    incomplete_details: dict[str, str] | None
    output: list[dict[str, Any]]
    instructions: str | None
    previous_response_id: str | None
    tools: list[dict[str, Any]]
    tool_choice: str | dict[str, Any]
    parallel_tool_calls: bool
    text: dict[str, Any]
    reasoning: dict[str, Any]
    max_output_tokens: int | None
    temperature: float
    top_p: float
    truncation: NotRequired[Literal["auto", "disabled"]]
    store: bool
    metadata: dict[str, str]
    moderation: dict[str, Any] | None
    usage: NotRequired[ResponseUsage]
    timings: NotRequired[Timings]


def begun(body: ResponseRequest, answer: Answering) -> ResponseObject:
    envelope, choice = answer.envelope, body.tool_choice
    if body.ignored_tools:
        envelope["meta"]["ignored_tools"] = body.ignored_tools
    return {
        "id": envelope["id"],
        "object": "response",
        "created_at": envelope["created"],
        "completed_at": None,
        "model": envelope["model"],
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "output": [],
        "instructions": body.instructions,
        "previous_response_id": body.previous_response_id,
        "tools": [tool.echoed() for tool in body.tools],
        "tool_choice": choice if isinstance(choice, str) else choice.echoed(),
        "parallel_tool_calls": body.parallel_tool_calls,
        "text": body.text.echoed(),
        "reasoning": body.reasoning.model_dump(),
        "max_output_tokens": body.max_output_tokens,
        "temperature": answer.sampling.temperature,
        "top_p": answer.sampling.top_p,
        "truncation": "auto" if "truncated_messages" in envelope["meta"] else "disabled",
        "store": body.store,
        "metadata": body.metadata,
        "moderation": response_moderation(answer.verdict) if answer.verdict else None,
        "engine": envelope["engine"],
        "backend": envelope["backend"],
        "meta": envelope["meta"],
    }


def ended(
    response: ResponseObject, totals: Finished, timings: Timings, *, cut_off: bool
) -> ResponseObject:
    return {
        **response,
        "status": "incomplete" if cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut_off else None,
        "completed_at": None if cut_off else int(time.time()),
        "timings": timings,
        "usage": {
            "input_tokens": totals.prompt_tokens,
            "input_tokens_details": {
                "cached_tokens": totals.cached_tokens,
                "cache_write_tokens": 0,
            },
            "output_tokens": totals.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": totals.reasoning_tokens},
            "total_tokens": totals.prompt_tokens + totals.completion_tokens,
        },
    }
