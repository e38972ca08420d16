import os
import re

import gguf
import pytest
from hypothesis import settings

from gateway import ModelEntry
from gateway.startup import end_startup
from gateway.weights.prepare import prepare_gguf
from tests.support import tiny
from tests.support.browser import chromium
from tests.support.encoder import make_encoder
from tests.support.gguf_models import make_hybrid, make_projector
from tests.support.material import hub_snapshot
from tests.support.postgres import running_cluster
from tests.support.server import serve
from tests.support.store import Place
from tests.support.templates import JSON_CALLS, XML_CALLS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    """Keep the tests out of the developer's own cache and settings, but for hub downloads."""
    from huggingface_hub.constants import HF_HOME

    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if re.match("GATEWAY_(?!TEST_)", name)]:
            patch.delenv(name)
        patch.setenv("OLLAMA_MODELS", str(tmp_path_factory.mktemp("ollama")))
        patch.setenv("HF_HOME", HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("GATEWAY_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    return tiny.make_checkpoint(tmp_path_factory.mktemp("tiny-qwen3"))


@pytest.fixture(scope="session")
def tiny_gguf(tiny_checkpoint):
    return prepare_gguf(ModelEntry(id="tiny", source=str(tiny_checkpoint)), lambda _: None)


@pytest.fixture(scope="session")
def tiny_hybrid(tmp_path_factory, tiny_gguf):
    """The keys of an entry that has thinking, XML calls, images and a recurrent state."""
    folder = tmp_path_factory.mktemp("tiny-hybrid")
    source = make_hybrid(folder / "hybrid.gguf", tiny_gguf, XML_CALLS)
    return {"source": str(source), "mmproj": str(make_projector(folder / "mmproj.gguf"))}


@pytest.fixture(scope="session")
def tiny_tokenizer():
    return tiny.make_tokenizer("qwen3")


@pytest.fixture(scope="session")
def gguf_tokenizer(tiny_gguf):
    fields = gguf.GGUFReader(tiny_gguf).fields
    keys = {key: field.contents() for key, field in fields.items() if "tokenizer.ggml" in key}
    return keys | {"tokenizer.ggml.bos_token_id": keys["tokenizer.ggml.padding_token_id"]}


@pytest.fixture(scope="session")
def smollm2():
    return hub_snapshot("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def server(tmp_path_factory, tiny_checkpoint, tiny_hybrid):
    """One server on real llama.cpp, for every test that leaves it as it was."""
    common = {"source": tiny_checkpoint, "threads": 1}
    tools = tiny.make_checkpoint(tmp_path_factory.mktemp("tiny-tools"), template=JSON_CALLS)
    models = [
        {"id": "tiny", "backends": None, **common},
        {"id": "short", "context": 64, "parallel": 1, "sampling": {"temperature": 0}, **common},
        {"id": "json", "source": tools, "threads": 1},
        {"id": "xml", "threads": 1, "image_max_tokens": 256, **tiny_hybrid},
    ]
    with serve(tmp_path_factory.mktemp("server"), models, image_hosts=["127.0.0.1"]) as running:
        yield running


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return make_encoder(tmp_path_factory.mktemp("tiny-encoder"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    """A new, empty store of each kind."""
    url = request.getfixturevalue("postgres").new_database() if request.param != "sqlite" else None
    return Place(tmp_path / "data", url)


def pytest_collection_finish():
    end_startup()
