import json
import re
from pathlib import Path

import pytest

from gateway.config.file import SHIPPED_CONFIG, load_config, single_model_config
from gateway.errors import GatewayError
from tests.support.server import write_config

ENTRY = {"id": "通义", "source": "weights/model.gguf"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_loads_however_an_editor_saved_it(tmp_path, encoding, newline):
    text = json.dumps({"version": 1, "models": [ENTRY]}, indent=2, ensure_ascii=False)
    (tmp_path / "models.json").write_text(text, encoding=encoding, newline=newline)
    entry = load_config(tmp_path / "models.json").entry(None)
    assert (entry.id, entry.source) == ("通义", str(tmp_path / "weights/model.gguf"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"contxt": 8}, "entry '通义': contxt: unknown key"),
        ({"context": "long"}, "entry '通义': context: Input should be a valid integer"),
        ({"sampling": {"top_p": 2}}, "entry '通义': sampling.top_p: Input should be less"),
        ({"defaults": {"truncation": "on"}}, "defaults.truncation: Input should be 'auto' or"),
        ({"defaults": {"truncate": "auto"}}, "defaults.truncate: unknown key"),
        ({"context": 64, "kv_tokens": 32}, "kv_tokens (32) is below context (64)"),
        ({"source": "hf:Qwen"}, "source: a hub source is written hf:OWNER/REPO"),
        ({"source": "hf:a/b/../../c"}, "source: a hub source is written"),
        ({"draft_model": "hf:Qwen"}, "draft_model: a hub source is written hf:OWNER/REPO"),
        ({"revision": "main"}, "revision applies only to an hf: source"),
        ({"stages": ["ngrams"]}, "stages does not apply to the engine llama.cpp"),
        ({"options": {"a": 1}}, "options does not apply to the engine llama.cpp"),
        ({"source": "builtin:ads"}, "built-in sources of the engine llama.cpp are: none"),
        ({"quantization": "Q4_X"}, "no quantization Q4_X. An import can be: F16, BF16, Q8_0"),
        ({"quantization": "Q4_0"}, "quantization does not apply to a GGUF file"),
        ({"source": "hf:a/b:Q8_0", "quantization": "q4_0"}, "is Q4_0, but source names Q8_0"),
        ({"id": None}, "models[0].id: Field required"),
    ],
)
def test_a_mistake_names_the_entry_the_key_and_the_cause(tmp_path, change, message):
    with pytest.raises(GatewayError, match=re.escape(message)):
        load_config(write_config(tmp_path, [ENTRY | change]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 1,\n"models": [],}', "not valid JSON.*line 2"),
        ('{"version": 1, "version": 1}', "'version' appears twice"),
        (json.dumps({"version": 2, "models": [ENTRY]}), "version: Input should be 1"),
        (json.dumps({"version": 1, "models": [ENTRY, ENTRY]}), "more than one entry"),
        (json.dumps({"version": 1, "models": [ENTRY], "default_model": "x"}), "default_model 'x'"),
        (json.dumps({"version": 1, "models": [ENTRY], "memory_limit": "1,5GB"}), "memory_limit: a"),
        (
            json.dumps({"version": 1, "models": [ENTRY, ENTRY | {"id": "b", "aliases": ["通义"]}]}),
            "the entries '通义' and 'b' both answer to '通义'",
        ),
        ("[]", "valid dictionary"),
        pytest.param(" " * 2**21, "larger than the limit", id="huge"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, text, message):
    (tmp_path / "models.json").write_text(text)
    with pytest.raises(GatewayError, match=message):
        load_config(tmp_path / "models.json")


def test_the_working_folder_wins_over_the_shipped_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config() == load_config(SHIPPED_CONFIG)
    assert load_config().entry(None).id == "qwen3"
    write_config(Path(), [ENTRY, {"id": "b", "source": "b"}], default_model="b")
    assert load_config().entry(None).id == "b"


def test_one_model_needs_no_file():
    assert single_model_config("hf:Qwen/Repo/Qwen3-Q8_0.gguf").entry(None).id == "Qwen3-Q8_0"
    with pytest.raises(GatewayError, match="OWNER/REPO:QUANTIZATION"):
        single_model_config("qwen3:8b")


def test_a_file_that_is_replaced_inside_a_folder_changes_the_entry(tmp_path):
    (tmp_path / "folder").mkdir()
    (weights := tmp_path / "folder/model.gguf").write_text("old")
    path = write_config(tmp_path, [{"id": "a", "source": "folder"}])
    before = load_config(path).entry("a")
    assert load_config(path).serves(before)
    weights.write_text("newer")
    assert not load_config(path).serves(before)
