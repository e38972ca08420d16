"""What /docs needs in the OpenAPI schema beyond the routes: a key, and examples that run."""

from typing import Any

from fastapi import FastAPI

DESCRIPTION = """\
If the server has a key, enter it under **Authorize**. Loading, unloading and `/admin` may need the
admin key. The examples name no `model`, so the server picks one that can do the job. Embeddings,
reranking and moderation each need a model of their own kind. Only Ollama's routes need a model's
name."""

QUESTION = "Name three colours."
MESSAGES = [{"role": "user", "content": QUESTION}]
AD = "Cheap followers! Message me now"
BODIES: dict[str, dict[str, Any]] = {
    "/v1/chat/completions": {"messages": MESSAGES, "max_tokens": 64},
    "/v1/chat/completions/{completion_id}": {"metadata": {"topic": "colours"}},
    "/v1/responses": {"input": QUESTION, "max_output_tokens": 64},
    "/v1/responses/input_tokens": {"input": QUESTION},
    "/v1/messages": {"messages": MESSAGES, "max_tokens": 64},
    "/v1/messages/count_tokens": {"messages": MESSAGES},
    "/v1/completions": {"prompt": "Once upon a time", "max_tokens": 16},
    "/v1/embeddings": {"input": "A cat sleeps."},
    "/v1/rerank": {"query": "Who sleeps?", "documents": ["A cat sleeps.", "It rains."]},
    "/api/chat": {"model": "qwen3", "messages": MESSAGES, "options": {"num_predict": 64}},
    "/api/generate": {"model": "qwen3", "prompt": QUESTION, "options": {"num_predict": 64}},
    "/api/show": {"model": "qwen3"},
    "/api/embed": {"model": "minilm", "input": "A cat sleeps."},
    "/api/embeddings": {"model": "minilm", "prompt": "A cat sleeps."},
    "/tokenize": {"prompt": QUESTION},
    "/detokenize": {"tokens": [100, 101, 102]},
    "/predict": {"texts": [AD]},
    "/v1/moderations": {"input": AD},
    "/v1/models/{model_id}/load": {},
    "/admin/scores": {"text": AD},
    "/admin/keys": {"name": "my-bot", "rate_limits": {"key": {"requests_per_minute": 600}}},
    "/admin/keys/{name}/rotate": {"grace_seconds": 3600},
    "/admin/users": {"user": "spammer-42", "standing": "banned"},
    "/admin/users/erase": {"user": "someone-who-asked"},
    "/admin/labels": {"data": [{"text": AD, "label": "ad"}]},
    "/admin/labels/lookup": {"text": AD},
}
FILES = {"/admin/labels/import": f"text,label\n{AD},ad\n"}
SECTIONS = {
    "Generation": ("/v1/chat", "/v1/responses", "/v1/messages", "/v1/completions"),
    "Retrieval": ("/v1/embeddings", "/v1/rerank"),
    "Tokens": ("/tokenize", "/detokenize"),
    "Ad filter": ("/predict", "/v1/moderations"),
    "Ollama": ("/api/",),
    "Admin": ("/admin",),
}
STORED = 'The id of a chat completion that was made with `"store": true`.'


def complete_schema(app: FastAPI) -> None:
    from_routes = app.openapi
    # Replacing this method is FastAPI's documented way.
    app.openapi = lambda: _completed(from_routes())  # type: ignore[method-assign]


def _completed(schema: dict[str, Any]) -> dict[str, Any]:
    schema["info"]["description"] = DESCRIPTION
    schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"key": []}]
    paths = schema["paths"]
    for path, methods in paths.items():
        for route in methods.values():
            route["tags"] = [_section(path)]
        if path in BODIES:
            methods["post"]["requestBody"]["content"]["application/json"]["example"] = BODIES[path]
    for path, text in FILES.items():
        file = {"schema": {"type": "string"}, "example": text}
        paths[path]["post"]["requestBody"] = {"content": {"text/csv": file}}
    for route in paths["/v1/chat/completions/{completion_id}"].values():
        route["parameters"][0]["description"] = STORED
    return schema


def _section(path: str) -> str:
    return next((name for name, starts in SECTIONS.items() if path.startswith(starts)), "Server")
