import re
from pathlib import Path

import pytest

from gateway.cli import main
from tests.support.server import write_config


def test_the_report_has_every_check_and_no_secret(tmp_path, tiny_hybrid, monkeypatch, capfd):
    monkeypatch.setenv("GATEWAY_API_KEY", "secret-key")
    entry = {"id": "a/b", "threads": 1, "defaults": {"system": "secret prompt"}, **tiny_hybrid}
    main(["doctor", "--config", str(write_config(tmp_path, [entry])), "a/b"])
    report = capfd.readouterr().out
    for check in ("load", "chat", "thinking", "tool call", "schema", "image", "cache", "speed"):
        assert re.search(rf"^  {check} +(ok|odd) ", report, re.M), report
    assert re.search(r"cpu +\S(?s:.*)built with(?s:.*)hybrid.gguf, with .*8,192 KV cells", report)
    assert "secret" not in report


def test_a_failure_is_named_and_sets_the_status(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    (tmp_path / "page.gguf").write_text("<html>")
    with pytest.raises(SystemExit, match="1"):
        main(["doctor", "--model", str(tmp_path / "page.gguf")])
    assert re.search(r"load +FAILED .* cannot read ~/page.gguf", capfd.readouterr().out)


def test_with_no_model_it_only_plans(tmp_path, tiny_gguf, capfd):
    models = [{"id": "near", "source": tiny_gguf}, {"id": "far", "source": "hf:owner/absent"}]
    main(["doctor", "--config", str(write_config(tmp_path, models))])
    report = capfd.readouterr().out
    assert re.search(r"near .*cpu: .* MB of main memory.*\n  far +not pulled", report)
    assert "Checks" not in report
