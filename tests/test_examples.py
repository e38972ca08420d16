import shutil
import subprocess
import sys

import pytest

from tests.support.examples import EXAMPLES, run_example
from tests.support.server import error_of, joined, serve


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("openai_sync.py", "Trip(city="),
        ("openai_async.py", "| backend: "),
        ("anthropic_sdk.py", "call: weather {'city': "),
    ],
)
def test_the_python_sdks(server, name, printed):
    assert printed in run_example(server, "json", sys.executable, EXAMPLES / name)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl(server):
    assert run_example(server, "", "sh", EXAMPLES / "curl.sh").endswith("data: [DONE]\n\n")


def test_an_engine_from_another_package(tmp_path):
    install = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-index"]
    subprocess.run([*install, "--target", tmp_path / "site", EXAMPLES / "engine"], check=True)
    (tmp_path / "poem.txt").write_text("So much depends")
    models = [{"id": "poem", "engine": "reciter", "source": "poem.txt"}]
    with serve(tmp_path, models, env={"PYTHONPATH": str(tmp_path / "site")}) as server:
        assert joined(server.chunks(max_tokens=2)) == "So much "
        assert (
            server.sdk.responses.create(model="poem", input="Go").output_text == "So much depends"
        )
        error_of(server.post(n=2), 400)
