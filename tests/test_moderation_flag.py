"""`gateway serve --moderation NAME`."""

import signal
import sys

import pytest

from gateway import GatewayError
from gateway.config.file import SHIPPED_CONFIG, load_config, single_model_config, with_prefilter
from tests.support.server import echo_entry, run_server, serve, wait_until, write_config

CHAT = {"id": "chat", "source": "chat.gguf"}
MINE = {"id": "mine", "engine": "classifier", "source": "builtin:ads"}


def test_an_entry_of_the_shipped_file():
    shipped = load_config(SHIPPED_CONFIG)
    config = with_prefilter(shipped, "ads-mmbert")
    assert (config.moderation.model, config.models) == ("ads-mmbert", shipped.models)


def test_a_shipped_entry_joins_a_users_file_and_keeps_its_policy(tmp_path):
    policy = {"model": "mine", "mode": "block", "threshold": 0.5}
    own = load_config(write_config(tmp_path, [CHAT, MINE], moderation=policy))
    config = with_prefilter(own, "ads-mmbert")
    assert config.moderation.model_dump() == own.moderation.model_dump() | {"model": "ads-mmbert"}
    assert config.classifier(None) == load_config(SHIPPED_CONFIG).entry("ads-mmbert")
    assert config.entry(None).id == "chat"


def test_the_file_in_use_comes_first(tmp_path):
    own = load_config(write_config(tmp_path, [CHAT, MINE | {"id": "ads-mmbert"}]))
    assert with_prefilter(own, "ads-mmbert").classifier(None).source == "builtin:ads"


def test_a_source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    own = single_model_config("hf:owner/chat")
    sources = {"builtin:ads": "builtin:ads", "hf:a/b": "hf:a/b", "mine": str(tmp_path / "mine")}
    for name, source in sources.items():
        assert with_prefilter(own, name).classifier(None).source == source


def test_an_id_that_a_chat_model_has_is_not_taken_from_it():
    config = with_prefilter(single_model_config("hf:owner/ads"), "ads")
    assert [entry.id for entry in config.models] == ["ads", "ads-moderation"]
    assert config.moderation.model == "ads-moderation"


@pytest.mark.parametrize("name", ["ads-mbert", "chat", "builtin:spam", "", "~nobody-/a", "a" * 999])
def test_a_wrong_name_lists_the_choices(tmp_path, name):
    own = load_config(write_config(tmp_path, [CHAT, MINE]))
    with pytest.raises(GatewayError, match=r"choices are: mine, .*ads-mmbert.*builtin:ads"):
        with_prefilter(own, name)


def test_it_survives_a_reload(tmp_path):
    models = [echo_entry(tmp_path, "chat"), MINE]
    with serve(tmp_path, models, flags=["--moderation", "ads"]) as server:
        write_config(tmp_path, models, moderation={"model": "mine"})
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "was reloaded" in server.log.read_text())
        assert server.http.post("/v1/moderations", json={"input": "Hi"}).json()["model"] == "ads"


def test_beside_a_single_model(tmp_path, tiny_gguf):
    flags = ["--model", str(tiny_gguf), "--moderation", "builtin:ads"]
    with run_server([sys.executable, "-m", "gateway", "serve", *flags], tmp_path) as server:
        server.chat(max_tokens=1)
        assert "builtin:ads" in server.loaded()
