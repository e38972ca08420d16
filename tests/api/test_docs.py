"""/docs, and the examples that it offers."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, open_page
from tests.support.retrieval_models import add_modules, make_encoder
from tests.support.server import serve
from tests.support.store import Place

OWN_KIND = {"/v1/embeddings", "/v1/rerank", "/predict", "/v1/moderations", "/admin/scores"}
OWN_KIND |= {"/api/embed", "/api/embeddings"}


@pytest.fixture(scope="module")
def lone(tmp_path_factory, tiny_gguf):
    models = [{"id": "only", "aliases": ["qwen3"], "source": tiny_gguf, "threads": 1}]
    folder = tmp_path_factory.mktemp("docs")
    with serve(
        folder,
        models,
        env={"GATEWAY_ADMIN_KEY": "key", "GATEWAY_API_KEY": "other"} | Place(folder).env,
    ) as server:
        server.use_key("key")
        yield server


def examples(server):
    """Each POST route's body, as the page would send it."""
    for path, methods in server.http.get("/openapi.json").json()["paths"].items():
        if "post" in methods:
            content = methods["post"].get("requestBody", {}).get("content", {})
            example = next((each["example"] for each in content.values()), None)
            yield path, {"content" if isinstance(example, str) else "json": example}


def test_every_example_runs_on_a_server_with_one_chat_model(lone):
    ids = {
        "model_id": "only",
        "name": "my-bot",
        "completion_id": lone.chat(store=True, max_tokens=1)["id"],
    }
    for path, body in examples(lone):
        if path not in OWN_KIND:
            response = lone.http.post(path.format(**ids), **body)
            assert response.status_code == 200, (path, response.text)


def test_the_other_examples_run_on_a_model_of_their_kind(tmp_path):
    embedder = add_modules(make_encoder(tmp_path / "embedder", "bert"), {"pooling_mode": "mean"})
    models = [
        {"id": "minilm", "source": embedder, "threads": 1},
        {"id": "reranker", "source": make_encoder(tmp_path / "b", "bert", labels=1), "threads": 1},
        {"id": "ads", "engine": "classifier", "source": "builtin:ads"},
    ]
    with serve(tmp_path, models, moderation={"model": "ads"}) as server:
        for path, body in examples(server):
            if path in OWN_KIND:
                response = server.http.post(path, **body)
                assert response.status_code == 200, (path, response.text)


def test_the_page_opens_without_a_key_and_runs_examples_with_one(lone):
    def execute(path):
        route = page.locator(".opblock-post", has=page.locator(f'[data-path="{path}"]'))
        route.locator(".opblock-summary-control").click()
        route.get_by_role("button", name="Execute").click()
        return route.locator(".live-responses-table tbody .response-col_status")

    with chromium() as browser, open_page(browser, lone, "/docs", width=320) as page:
        page.locator("button.authorize").click()
        dialog = page.locator(".modal-ux")
        for wrong in ("wrong", "ключ"):
            dialog.locator("input").fill(wrong)
            page.get_by_label("Apply credentials").click()
            expect(dialog.locator(".errors")).to_have_text("The server refused this key.")
            expect(dialog).not_to_contain_text("Authorized")
        dialog.locator("input").fill("other")  # it is not the admin key, but it is a key
        page.get_by_label("Apply credentials").click()
        expect(dialog).to_contain_text("Authorized")
        expect(dialog.locator(".errors")).to_have_count(0)
        page.get_by_label("Remove authorization").click()
        page.locator(".modal-ux input").fill("key")
        page.get_by_label("Apply credentials").click()
        expect(dialog).to_contain_text("Authorized")
        page.locator(".btn-done").click()
        expect(execute("/v1/chat/completions")).to_have_text("200")
        expect(execute("/v1/models/{model_id}/load")).to_have_text("200")
