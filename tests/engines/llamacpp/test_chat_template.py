"""An entry's `chat_template`, in the forms in which people have one."""

import json

import pytest
from pydantic import ValidationError

from gateway import GatewayError, ModelEntry
from gateway.engines.llamacpp.adapter import LlamaCppAdapter
from gateway.neutral.requests import TokenizeRequest
from tests.support.engine import load, request, run
from tests.support.gguf_models import make_hybrid

TEMPLATE = "{% for message in messages %}\nQé: {{ message.content }}\n{% endfor %}\nA:\n"
NAMED = [{"name": "rag", "template": "no"}, {"name": "default", "template": TEMPLATE}]


def entry(source, template):
    return ModelEntry(id="a", source=str(source), chat_template=str(template))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("chat.jinja", TEMPLATE.encode()),
        ("chat.txt", TEMPLATE.replace("\n", "\r\n").encode("utf-8-sig")),
        ("chat.j2", TEMPLATE.encode("utf-16")),
        ("chat_template.json", json.dumps({"chat_template": TEMPLATE}).encode("utf-8-sig")),
        ("tokenizer_config.json", json.dumps({"chat_template": NAMED, "other": 1}).encode()),
    ],
)
def test_it_replaces_the_model_s_own(tmp_path, tiny_gguf, tiny_tokenizer, name, data):
    (tmp_path / name).write_bytes(data)
    with load(tiny_gguf, chat_template=str(tmp_path / name), drafts=False) as engine:
        tokens = engine.prepare(TokenizeRequest(id="a", source=request("Hello"))).tokens
    assert tiny_tokenizer.decode(tokens) == "Qé: Hello\nA:"


def test_it_gives_chat_to_a_model_that_has_none(tmp_path, tiny_gguf):
    base = make_hybrid(tmp_path / "base.gguf", tiny_gguf, template="")
    (tmp_path / "chat.jinja").write_text(TEMPLATE)
    with load(base) as engine:
        assert "chat" not in engine.details().capabilities
    with load(base, chat_template=str(tmp_path / "chat.jinja")) as engine:
        assert "chat" in engine.details().capabilities
        assert run(engine, request("Hello"))[0].end.completion_tokens == 8


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("absent.jinja", None, "absent.jinja does not exist"),
        ("", None, "is not a file"),
        ("a.jinja", b" \n", "holds no template"),
        ("a.jinja", b"GGUF\xff", "cannot be read as text"),
        ("a.jinja", b"\n{{ .Prompt }}", "broken on line 2"),
        ("a.jinja", b"<html>Not found</html>", "does not write a user's message"),
        ("a.jinja", 2**18 + 1, "limit of 262,144 characters"),
        ("a.json", 2**24 + 1, "limit of 16,777,216 bytes"),
        ("a.json", b"{", "Invalid JSON"),
        ("a.json", b'{"eos_token": "a"}', "holds no template"),
    ],
)
def test_a_broken_one_is_refused_before_the_load(tmp_path, tiny_gguf, name, data, cause):
    if data:
        (tmp_path / name).write_bytes(bytes(data))
    with pytest.raises(GatewayError, match=cause):
        LlamaCppAdapter.describe(entry(tiny_gguf, tmp_path / name), lambda _: None)


@pytest.mark.parametrize(
    ("source", "cause"), [(TEMPLATE, "names a file"), ("hf:owner/name", "must name a .jinja")]
)
def test_only_a_file_can_be_named(source, cause):
    with pytest.raises(ValidationError, match=cause):
        entry("a.gguf", source)


def test_a_mistyped_folder_is_not_taken_for_the_hub():
    assert entry("a.gguf", "absent/chat.jinja").template.hub_name is None


def test_an_edit_makes_another_entry(tmp_path):
    (file := tmp_path / "chat.jinja").write_text(TEMPLATE)
    before = entry("a.gguf", file)
    assert before.load_key == entry("a.gguf", file).load_key
    file.write_text(TEMPLATE + "B")
    assert before.load_key != entry("a.gguf", file).load_key
