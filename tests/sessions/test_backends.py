"""Which backend an answer names. The test engine offers metal, then cpu."""

import pytest

from tests.support.server import echo_entry, error_of, serve


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backends")
    models = [
        echo_entry(folder, "both"),
        echo_entry(folder, "stubborn", reports="Metal"),
        echo_entry(folder, "metal-only", {"backends": ["metal"]}),
        echo_entry(folder, "cuda-only", {"backends": ["cuda"]}),
        echo_entry(folder, "no-room-on-cpu", fails_on=["cpu"]),
        echo_entry(folder, "unsure", reports=""),
    ]
    with serve(folder, models) as server:
        yield server


def test_a_cold_stream_names_the_true_backend_in_every_chunk(echo):
    chunks = echo.chunks(
        model="stubborn", preferred_backend="cpu", stream_options={"include_usage": True}
    )
    meta = {
        "backend": "metal",
        "preferred_backend": "cpu",
        "device": None,
        "offloaded_layers": None,
    }
    for chunk in chunks:
        assert (chunk["engine"], chunk["backend"], chunk["meta"]) == ("echo", "metal", meta)


def test_a_preference_opens_a_second_session(echo):
    assert echo.chat(model="both")["backend"] == "metal"
    assert echo.chat(model="both", preferred_backend="CPU")["backend"] == "cpu"
    assert echo.chat(model="both", extra_body={"preferred_backend": "cpu"})["backend"] == "cpu"
    assert echo.chat(model="both")["backend"] == "metal"
    assert [session["backend"] for session in echo.sessions("both")] == ["metal", "cpu"]


@pytest.mark.parametrize(
    ("model", "preferred"), [("both", "cuda"), ("metal-only", "cpu"), ("no-room-on-cpu", "cpu")]
)
def test_a_preference_that_cannot_be_met_is_served_truthfully(echo, model, preferred):
    meta = echo.chat(model=model, preferred_backend=preferred)["meta"]
    assert (meta["backend"], meta["preferred_backend"]) == ("metal", preferred)


def test_an_adapter_that_cannot_tell_is_marked_unverified(echo):
    for preferred, named in [("metal", "metal"), (None, "cpu")]:
        meta = echo.chat(model="unsure", preferred_backend=preferred)["meta"]
        assert (meta["backend"], meta["backend_verified"]) == (named, False)


def test_an_entry_with_no_backend_here_says_so(echo):
    assert "['cuda']" in error_of(echo.post(model="cuda-only"), 500, code="model_load_failed")


def test_engines_are_listed_with_their_backends(echo):
    engines = {each["name"]: each for each in echo.http.get("/v1/engines").json()["engines"]}
    assert engines["echo"] == {"name": "echo", "backends": ["metal", "cpu"]}
    assert "cpu" in engines["llama.cpp"]["backends"]


def test_llama_cpp_does_not_echo_the_request(server):
    meta = server.chat(max_tokens=1, preferred_backend="abacus")["meta"]
    assert meta["backend"] != meta["preferred_backend"] == "abacus"
    meta = server.chat(max_tokens=1, preferred_backend="cpu")["meta"]
    assert (meta["backend"], meta["offloaded_layers"]) == ("cpu", 0)
    assert meta["device"]
