"""Schemathesis on the server's own OpenAPI document."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.server import serve
from tests.support.store import Place

EXAMPLES = os.environ.get("GATEWAY_TEST_FUZZ_EXAMPLES", "15")


def test_no_request_gets_a_500(tmp_path, tiny_hybrid, tiny_gguf):
    common = {"threads": 1, "context": 256}
    models = [
        {"id": "chat", **tiny_hybrid, **common},
        {"id": "embed", "source": tiny_gguf, "pooling": "last", **common},
        {"id": "ads", "engine": "classifier", "source": "builtin:ads"},
    ]
    # A made-up model name would turn nearly every request into a 404.
    (tmp_path / "hooks.py").write_text(
        "import schemathesis\n"
        "@schemathesis.hook\n"
        "def map_body(context, body):\n"
        "    return body | {'model': None} if isinstance(body, dict) else body\n"
    )
    keys = {"GATEWAY_API_KEY": "other", "GATEWAY_ADMIN_KEY": "key"} | Place(tmp_path).env
    with serve(tmp_path, models, env=keys, moderation={"model": "ads"}) as server:
        server.use_key("key")
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{server.url}/openapi.json",
        ]
        command += ["--checks=not_a_server_error", "--phases=fuzzing", "--seed=1", "-n", EXAMPLES]
        command += ["--suppress-health-check=all", "--request-timeout=120"]
        command += ["--header=Authorization: Bearer key"]
        env = os.environ | {"SCHEMATHESIS_HOOKS": "hooks"}
        result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        assert server.metric("gateway_requests_total", route="/v1/chat/completions", status="200")
        assert server.metric("gateway_worker_restarts_total") == 0
