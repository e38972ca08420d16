import json
import os
import re
import subprocess
import sys

import pytest

from gateway.cli import main
from tests.support.hub import REPOSITORY, fake_hub
from tests.support.server import error_of, run_server, serve, wait_until, write_config


@pytest.fixture
def hub(tmp_path, tiny_checkpoint):
    files = {path.name: path.read_bytes() for path in tiny_checkpoint.iterdir()}
    with fake_hub(files | {"pytorch_model.bin": b"a pickle", "modeling.py": b"code"}) as running:
        running.env = {"HF_ENDPOINT": running.url, "HF_HUB_CACHE": str(tmp_path / "hub")}
        yield running


def test_pull_downloads_imports_and_updates(tmp_path, hub):
    def gateway(*arguments):
        command = [sys.executable, "-m", "gateway", *arguments]
        env = os.environ | hub.env
        return subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, check=True
        )

    models = [{"id": "far", "source": f"hf:{REPOSITORY}", "context": 64}]
    write_config(tmp_path, models)
    assert re.search(r"far \(default\).*not pulled(?s:.*)llama.cpp .*cpu", gateway("models").stdout)
    assert "far: importing: 100%" in gateway("pull", "far").stderr
    assert re.search("far.*ready", gateway("models").stdout)
    assert not [path for path in hub.asked if path.endswith((".bin", ".py"))]

    hub.asked.clear()
    with serve(tmp_path, models, env=hub.env) as server:
        assert server.chat(max_tokens=1)["usage"]["completion_tokens"] == 1
    assert hub.asked == []

    hub.files["chat_template.jinja"] += b" "
    assert "importing" in gateway("pull").stderr


def test_a_refused_download_names_the_entry_and_others_go_on(tmp_path, hub):
    models = [
        {"id": "gated", "source": "hf:other/private/model.gguf"},
        {"id": "misspelt", "source": f"hf:{REPOSITORY}/nothing.gguf"},
        {"id": "open", "source": f"hf:{REPOSITORY}"},
    ]
    with serve(tmp_path, models, env=hub.env) as server:
        assert re.search("'gated'.*403", error_of(server.post(model="gated"), 500))
        assert "no file nothing.gguf" in error_of(server.post(model="misspelt"), 500)
        assert server.chat(model="open", max_tokens=1)["model"] == "open"


def test_a_mistake_in_the_file_stops_the_start(tmp_path):
    config = write_config(tmp_path, [{"id": "a", "engine": "vllm", "source": "a"}])
    with pytest.raises(SystemExit, match="entry 'a': engine: 'vllm' is not installed"):
        main(["serve", "--config", str(config)])


def test_a_misspelt_backend_stops_the_start(tmp_path):
    config = write_config(tmp_path, [{"id": "a", "source": "a", "backends": ["cdua", "cpu"]}])
    with pytest.raises(SystemExit, match=r"no backend 'cdua'\. Its backends are: cpu, cuda"):
        main(["serve", "--config", str(config)])


@pytest.mark.parametrize("variable", ["GATEWAY_API_KEY", "GATEWAY_ADMIN_KEY"])
def test_an_empty_key_stops_the_start(tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, "")
    with pytest.raises(SystemExit, match=f"{variable} is set, but holds no key"):
        main(["serve", "--config", str(write_config(tmp_path, [{"id": "a", "source": "a"}]))])


def test_one_model_is_fetched_at_once_and_takes_the_flags(tmp_path, hub):
    command = [sys.executable, "-m", "gateway", "serve", "--model", REPOSITORY, "--context", "64"]
    with run_server(command, tmp_path, hub.env) as server:
        wait_until(server.loaded)
        assert "model: importing: 100%" in server.log.read_text()
        assert server.sdk.models.retrieve(REPOSITORY).context == 64


SHORT = ["solo", "crowd", "shared", "schema", "schema-text", "edit", "rewrite", "chat"]


def test_bench_prints_json_or_a_table(server, capsys):
    main(["bench", server.url, "--rounds", "1", "--json", *(f"--workload={w}" for w in SHORT)])
    results = {result["workload"]: result for result in json.loads(capsys.readouterr().out)}
    assert (results["solo"]["tokens"], results["crowd"]["tokens"]) == (96, 8 * 48)
    latency = results["crowd"]["time_to_first_token_ms"]
    assert 0 < latency["median"] <= latency["p95"]

    main(["bench", f"{server.url}/v1", "--rounds", "1", "--workload", "solo"])
    assert re.search(r"tokens/s(?s:.*)\nsolo +\d", capsys.readouterr().out)
    main(["bench", server.url, server.url, "--rounds", "2", "--workload", "edit"])
    assert re.search(r"\d \([\d.]+ to [\d.]+\)", capsys.readouterr().out)
    with pytest.raises(SystemExit, match="answered 404"):
        main(["bench", server.url, "--model", "absent"])
