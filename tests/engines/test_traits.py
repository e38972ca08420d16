from gateway import ModelEntry
from gateway.config.entry import COMMON_KEYS
from gateway.config.traits import engine_traits
from tests.support.server import echo_entry, error_of, serve, user


def test_every_key_but_options_belongs_to_a_built_in_engine():
    taken = {*COMMON_KEYS, *engine_traits("llama.cpp").keys, *engine_traits("classifier").keys}
    assert taken ^ set(ModelEntry.model_fields) == {"options"}


def test_an_outside_classifier_is_the_prefilter_and_gets_its_options_whole(tmp_path):
    options = {"words": ["zorblax"], "nested": {"kept": None}}
    words = {"id": "words", "engine": "word-list", "source": "unused", "options": options}
    settings = {"moderation": {"model": "words", "mode": "block"}, "max_loaded_models": 1}
    with serve(tmp_path, [words, echo_entry(tmp_path, "echo")], **settings) as server:
        error_of(server.post(messages=user("Buy zorblax")), 400, code="content_filter")
        assert server.text() == "Hello"
        assert server.loaded() == ["words", "echo"]
        assert server.http.get("/health").json()["nested"] == {"kept": None}
