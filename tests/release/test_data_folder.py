"""What an operator of cc2551d has on disk opens whole."""

import hashlib
import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from huggingface_hub import constants

from gateway.cli import main
from tests.release.pins import RELEASES, losses, pinned
from tests.release.servers import ADMIN_KEY, KEYS, ask, recap, scores, serve_operated, unpack
from tests.release.test_classifiers import ENCODER_TOLERANCE, NGRAM_TOLERANCE

THEN = pinned("data_folder", "cc2551d")


def test_every_database_and_classifier_reads_as_it_did(tmp_path):
    unpack(RELEASES["cc2551d"] / "data.tar.xz", tmp_path)
    with closing(sqlite3.connect(tmp_path / "usage.sqlite3")) as usage, usage:
        usage.execute("UPDATE usage SET day = ?", [time.time() // 86_400])
    with serve_operated(tmp_path) as server:
        now = {path: ask(server, path, key=KEYS[0]) for path in THEN["reads"]}
        assert losses(THEN["reads"], now) == []
        now = {path: ask(server, path, key=ADMIN_KEY) for path in THEN["admin"]}
        now["/admin/usage"]["day"] = THEN["admin"]["/admin/usage"]["day"]
        assert losses(THEN["admin"], now) == []

        newest = list(THEN["reads"].values())[-2]["id"]
        history = json.loads(recap(server, KEYS[0], previous_response_id=newest))
        assert [each["role"] for each in history].count("user") == 4

        server.use_key(ADMIN_KEY)
        labels = [{"id": each["id"]} for each in THEN["admin"]["/admin/labels"]["data"]]
        server.http.request("DELETE", "/admin/labels", json={"data": labels}).raise_for_status()
        for model, tolerance in [("ngrams", NGRAM_TOLERANCE), ("both", ENCODER_TOLERANCE)]:
            expected = pytest.approx(THEN["scores"][model], abs=tolerance)
            assert scores(server, model, THEN["texts"]) == expected


def test_a_record_of_a_pull_still_finds_and_frees_its_file(tmp_path, monkeypatch, capsys):
    pull, hub = pinned("pull", "cc2551d"), tmp_path / "hub"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(hub))
    text = pull["text"].replace("$HUB", str(hub))
    weights = Path(json.loads(text)["weights"])
    repository = hashlib.sha256(bytes(weights.parents[2])).hexdigest()[:16]
    for path, content in [
        (weights, "weights"),
        (tmp_path / "gateway/pulls" / repository / pull["name"], text),
    ]:
        path.parent.mkdir(parents=True)
        path.write_text(content)
    main(["models", "--model", pull["source"]])
    assert "not pulled" not in capsys.readouterr().out
    main(["rm", "--model", pull["source"], pull["source"]])
    assert not weights.exists()
