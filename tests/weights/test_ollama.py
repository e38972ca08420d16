from pathlib import Path

import gguf
import numpy as np
import pytest

from gateway import ModelEntry
from gateway.cli import main
from gateway.config.file import single_model_config
from gateway.errors import GatewayError
from gateway.weights.prepare import prepare_files
from tests.support.ollama import pull

LIBRARY = "registry.ollama.ai/library"
PARAMETERS = {"temperature": 0.6, "repeat_penalty": 1, "num_ctx": 512, "num_predict": -1}


@pytest.fixture
def folder(tmp_path, monkeypatch, tiny_hybrid):
    model, projector = (Path(tiny_hybrid[key]).read_bytes() for key in ("source", "mmproj"))
    folder, parameters = tmp_path / "ollama", PARAMETERS | {"stop": ["END"]}
    layers = {"model": model, "projector": projector, "params": parameters, "system": b"Be brief."}
    pull(folder, f"{LIBRARY}/qwen3/4b", **layers)
    pull(folder, "hf.co/Owner/Repo/latest", model=model)
    monkeypatch.setenv("OLLAMA_MODELS", str(folder))
    monkeypatch.chdir(tmp_path)
    return folder


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_model_comes_with_its_projector_and_parameters_under_the_entrys_own(folder):
    entry = ModelEntry(id="a", source="ollama:Qwen3:4B", sampling={"top_k": 5}, context=256)
    sampling = entry.sampling.model_dump(exclude_unset=True)
    assert sampling == {"temperature": 0.6, "repetition_penalty": 1, "top_k": 5}
    assert entry.defaults.model_dump(exclude_unset=True) == {"stop": ["END"], "system": "Be brief."}
    assert entry.context == 256
    files = prepare_files(entry, print)
    assert files.model.parent == files.projector.parent == folder / "blobs"


@pytest.mark.parametrize("name", ["qwen3:4b", "ollama:qwen3:4b", "ollama:hf.co/owner/repo"])
def test_a_name_on_the_command_line_is_also_the_id(folder, name):
    assert single_model_config(name).models[0].id == name.removeprefix("ollama:")


@pytest.mark.parametrize("name", ["qwen3:8b", "ollama:qwen3:8b"])
def test_a_name_that_is_not_there_gets_the_hubs_way(folder, name):
    with pytest.raises(GatewayError, match="OWNER/REPO:QUANTIZATION"):
        single_model_config(name)


def test_models_lists_them_says_which_cannot_load_and_nothing_changes_them(folder, capsys):
    writer = gguf.GGUFWriter(packed := folder.parent / "packed.gguf", "qwen3vl")
    writer.add_tensor("v.patch_embed.weight", np.zeros(32, np.float32))
    for step in ("header", "kv_data", "tensors"):
        getattr(writer, f"write_{step}_to_file")()
    writer.close()
    pull(folder, f"{LIBRARY}/packed/latest", model=packed.read_bytes())
    pull(folder, f"{LIBRARY}/mlx/latest", tensor=b"0")
    before = contents(folder)
    for command in (["models"], ["pull", "ollama:qwen3:4b"], ["rm", "qwen3:4b"]):
        main(command)
    printed = capsys.readouterr().out
    states = {
        line.split()[-1]: "ready" in line for line in printed.splitlines() if "entry)" in line
    }
    assert (states["ollama:qwen3:4b"], states["ollama:hf.co/Owner/Repo:latest"]) == (True, True)
    assert "packed:latest: only Ollama's own engine can load it, since it packs" in printed
    assert "mlx:latest has tensors for Ollama's own engine" in printed
    assert contents(folder) == before
