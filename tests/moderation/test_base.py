import os
import subprocess
import sys
from functools import partial

import pytest
import torch
from safetensors.torch import load_file

from gateway import GatewayError, ModelEntry
from gateway.engines.classifier.adapter import ClassifierAdapter
from gateway.engines.classifier.encoders.fine_tuned import Encoder
from gateway.moderation.training.base import fetch_base
from gateway.moderation.training.finetune import finetune
from tests.support.encoder import legacy_name, make_bert, make_encoder, rewrite_weights
from tests.support.hub import REPOSITORY, fake_hub
from tests.support.tiny import edit_json

AD, PLAIN = "buy cheap zorblax", "walk by the river"
MATERIAL = [(AD, True), (PLAIN, False)] * 8


def entry(source):
    return ModelEntry(id="base", engine="classifier", source=str(source))


def ignore(progress):
    pass


def train(base, target, epochs=1):
    finetune(fetch_base(entry(base), ignore), MATERIAL, target, epochs=epochs, layers=2)


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("pickle", [False, True])
@pytest.mark.parametrize("make", [make_encoder, make_bert, partial(make_bert, family="XLMRoberta")])
def test_each_family_is_trained_from_its_own_weights(tmp_path, monkeypatch, make, pickle):
    monkeypatch.setattr("gateway.moderation.training.finetune.LEARNING_RATE", 2e-3)  # a tiny model
    base, target = make(tmp_path / "base", head=False), tmp_path / "mine"
    before = {name: each.clone() for name, each in load_file(base / "model.safetensors").items()}
    train(rewrite_weights(base, legacy_name, pickle=pickle), target, epochs=40)
    after = load_file(target / "model.safetensors")
    after = {name.replace(".gamma", ".weight"): tensor for name, tensor in after.items()}
    kept = {name for name in before.keys() & after.keys() if before[name].equal(after[name])}
    assert {name for name in before if "embeddings" in name and "weight" in name} <= kept
    assert {name for name in before if ".1." in name and "weight" in name} <= kept
    assert not [name for name in kept if ".3." in name and "weight" in name]
    assert not list(target.glob("*.bin"))
    encoder = Encoder(target, "ad", 1, ignore)
    ad, plain = encoder.score([encoder.encode(AD), encoder.encode(PLAIN)])
    assert ad > 0.5 > plain


def test_a_base_with_bare_names_and_another_head(tmp_path):
    base = make_bert(tmp_path / "base", id2label=dict(enumerate("abc")))
    train(rewrite_weights(base, lambda name: name.removeprefix("bert.")), tmp_path / "mine")
    assert Encoder(tmp_path / "mine", "ad", 1, ignore, int8=False).labels == ["ad", "normal"]


def test_a_base_whose_tensors_do_not_fit_its_config(tmp_path):
    edit_json(make_bert(tmp_path / "base") / "config.json", intermediate_size=32)
    with pytest.raises(GatewayError, match=r"lacks the tensor bert\.encoder"):
        train(tmp_path / "base", tmp_path / "mine")


def test_a_malicious_pickle_is_refused_and_runs_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    path = rewrite_weights(make_encoder(tmp_path / "base"), pickle=True) / "pytorch_model.bin"
    torch.save({"weight": MakesAFolder(tmp_path / "ran")}, path)
    with pytest.raises(GatewayError, match="holds more than tensors"):
        train(path.parent, tmp_path / "mine")
    assert not (tmp_path / "ran").exists()
    torch.load(path, weights_only=False)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs", [1, 2], {"epoch": 3}])
def test_a_pickle_that_is_not_weights(tmp_path, content):
    path = rewrite_weights(make_encoder(tmp_path / "base"), pickle=True) / "pytorch_model.bin"
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        torch.save(content, path)
    with pytest.raises(GatewayError, match="is damaged"):
        train(path.parent, tmp_path / "mine")


def test_serving_never_reads_a_pickle(tmp_path):
    rewrite_weights(make_encoder(tmp_path), pickle=True)
    with pytest.raises(GatewayError, match="never a pickle"):
        Encoder(tmp_path, "ad", 1, ignore)
    with pytest.raises(GatewayError, match="never a pickle"):
        ClassifierAdapter(entry(tmp_path), "cpu", ignore)


FETCH_TWICE = f"""
from gateway import ModelEntry
from gateway.moderation.training.base import fetch_base
entry = ModelEntry(id="base", engine="classifier", source="hf:{REPOSITORY}")
print(*sorted(path.name for path in fetch_base(entry, lambda _: None).glob("*model*")))
import socket
socket.socket.connect = socket.socket.send = None  # the second time needs no network
fetch_base(entry, lambda _: None)
"""


def fetch_from_hub(folder, home):
    """In a process of its own, since the hub's client reads its address once."""
    with fake_hub({path.name: path.read_bytes() for path in folder.iterdir()}) as hub:
        env = os.environ | {"HF_ENDPOINT": hub.url, "HF_HOME": str(home), "HF_HUB_OFFLINE": "0"}
        command = [sys.executable, "-c", FETCH_TWICE]
        result = subprocess.run(command, env=env, capture_output=True, text=True)
    return result, " ".join(hub.asked)


@pytest.mark.parametrize("weights", ["model.safetensors", "pytorch_model.bin"])
def test_a_pickle_is_downloaded_only_for_want_of_safetensors(tmp_path, weights):
    base = rewrite_weights(make_encoder(tmp_path / "base", head=False), pickle=True)
    if weights == "model.safetensors":
        make_encoder(base, head=False)
    result, _ = fetch_from_hub(base, tmp_path / "home")
    assert (result.returncode, result.stdout) == (0, f"{weights}\n"), result.stderr


def test_a_wrong_architecture_is_refused_before_its_weights_are_downloaded(tmp_path):
    edit_json(make_encoder(tmp_path / "base") / "config.json", model_type="t5")
    result, asked = fetch_from_hub(tmp_path / "base", tmp_path / "home")
    assert "the model_type is 't5'" in result.stderr
    assert "config.json" in asked
    assert "model.safetensors" not in asked
