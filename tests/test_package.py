"""What is installed runs outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import gateway
from tests.support.server import HELLO, run_server

ROOT = Path(gateway.__file__).parents[1]


def build_and_unpack(folder, **environment):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True, env=os.environ | environment)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    return folder / "site"


def doctors_report(site, *arguments):
    command = [sys.executable, "-m", "gateway", "doctor", *arguments]
    environment = os.environ | {"PYTHONPATH": str(site), "HF_HUB_OFFLINE": "1"}
    environment["GATEWAY_DATABASE_URL"] = "the operator's, which a check must leave alone"
    return subprocess.check_output(command, cwd=site.parent, env=environment, text=True)


def test_with_no_compiler_it_still_installs_and_answers(tmp_path, tiny_gguf):
    site = build_and_unpack(tmp_path, CXX=str(tmp_path / "missing"))
    assert next(tmp_path.glob("*.whl")).name.endswith("py3-none-any.whl")
    assert "Install a C++ compiler" in doctors_report(site, str(tiny_gguf))  # its checks pass


def test_a_wheel_built_from_the_source_package_serves(tmp_path, tiny_checkpoint):
    compiler = tmp_path / "quick-c++"
    compiler.write_text('#!/bin/sh\nexec c++ "$@" -O0\n')
    compiler.chmod(0o755)
    site = build_and_unpack(tmp_path, CXX=str(compiler))
    assert "the gateway's own for" in doctors_report(site)
    assert (site / "gateway/models.json").read_text() == (ROOT / "models.json").read_text()

    shutil.copytree(tiny_checkpoint, tmp_path / "модель 1")
    script = f"import gateway.cli; assert {str(site)!r} in gateway.__file__; gateway.cli.main()"
    command = [sys.executable, "-c", script, "serve", "--model", "модель 1"]
    with run_server(command, tmp_path, {"PYTHONPATH": str(site)}) as server:
        answer = server.sdk.chat.completions.create(
            model="модель 1", messages=HELLO, max_tokens=2, extra_body={"ignore_eos": True}
        )
        assert answer.usage.completion_tokens == 2
        for path in ("/", "/console", "/docs", "/playground/main.js", "/vendor/marked.esm.js"):
            assert server.http.get(path).status_code == 200


def test_the_app_imports_no_model_code(tmp_path):
    script = "import gateway, sys; gateway.create_app(); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "fastapi" in output.split()
    assert not {"llama_cpp", "torch", "transformers", "numpy"} & set(output.split())
