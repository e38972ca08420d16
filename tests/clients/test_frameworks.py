"""An agent needs a model that knows when to stop calling, so these run on a miniature Qwen3."""

import shutil

import pytest

from tests.support.examples import EXAMPLES, run_example
from tests.support.material import material
from tests.support.server import serve

ROUND_TRIP = "looked up Paris\nThe tool has answered.\n"


@pytest.fixture(scope="module")
def qwen(tmp_path_factory, clients):
    models = [{"id": "qwen3", "source": material("models/mini-qwen3.gguf")}]
    with serve(tmp_path_factory.mktemp("frameworks"), models) as server:
        yield server


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("with_langchain.py", ROUND_TRIP + "Trip(city="),
        ("with_langchain_ollama.py", ROUND_TRIP),
        ("with_litellm.py", "Let me think about this. | backend: cpu\nHello! 你好 🦩"),
        ("with_pydantic_ai.py", ROUND_TRIP * 2),
        ("with_openai_agents.py", ROUND_TRIP),
    ],
)
def test_python_frameworks(qwen, clients, name, printed):
    assert printed in run_example(qwen, "qwen3", clients / "bin/python", EXAMPLES / name)


def test_the_node_sdk(qwen, clients):
    script = shutil.copy(EXAMPLES / "openai_node.mjs", clients)  # beside node_modules
    assert ROUND_TRIP + "Hello! 你好 🦩 | backend" in run_example(qwen, "qwen3", "node", script)
