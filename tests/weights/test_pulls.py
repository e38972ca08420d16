"""`pull`, `models` and `rm` against a hub on loopback, in this process."""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import pytest
from huggingface_hub import HfApi, constants, hf_hub_download, snapshot_download

from gateway import ModelEntry
from gateway.cli import main
from gateway.engines.llamacpp.header import read_header
from gateway.engines.llamacpp.retrieval.pooling import POOLINGS
from gateway.weights.prepare import is_prepared, prepare_files, prepare_gguf
from tests.support.hub import REPOSITORY, fake_hub
from tests.support.retrieval_models import add_modules, make_encoder
from tests.support.sentence_encoder import make_headed_classifier, make_sentence_encoder
from tests.support.server import wait_until, write_config

SOURCE = f"hf:{REPOSITORY}"


@pytest.fixture
def hub(tmp_path, monkeypatch, tiny_hybrid):
    model, projector = (Path(tiny_hybrid[key]).read_bytes() for key in ("source", "mmproj"))
    files = {"m-Q8_0.gguf": model + b"8", "m-Q4_K_M.gguf": model + b"4", "mmproj.gguf": projector}
    with fake_hub(files) as running:
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "ENDPOINT", running.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        template = running.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("gateway.logs.start_logging", lambda: None)
        yield running


@pytest.fixture(params=["http", "xet"])
def any_hub(request, hub, monkeypatch, tmp_path):
    hub.speaks_xet = request.param == "xet"
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", not hub.speaks_xet)
    monkeypatch.setenv("HF_XET_CACHE", str(tmp_path / "xet"))
    yield hub
    assert any("/xet/" in path for path in hub.asked) == hub.speaks_xet


@pytest.fixture
def gateway(capsys):
    def run(*arguments):
        main(list(arguments))
        return capsys.readouterr().out

    return run


def checkpoint_files(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def last_byte(source):
    return prepare_gguf(ModelEntry(id="a", source=source), lambda _: None).read_bytes()[-1:]


def large_files(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and not file.is_symlink())
    return [file for file in files if file.stat().st_size > 100_000]


def test_a_repository_gets_one_quantization_and_its_projector(hub, gateway):
    assert "m-Q4_K_M.gguf, with mmproj.gguf" in gateway("pull", REPOSITORY)
    assert not [path for path in hub.asked if "Q8_0" in path]
    assert "m-Q8_0.gguf" in gateway("pull", f"hf.co/{REPOSITORY}:q8_0")
    assert re.search(rf"no entry.*ready +[\d.]+ MB .*yes, on cpu +{SOURCE}:Q8_0", gateway("models"))
    with pytest.raises(SystemExit, match=r"no quantization Q5_0\. It has: Q4_K_M, Q8_0"):
        gateway("pull", f"{SOURCE}:Q5_0")


def test_a_model_moves_only_with_a_whole_pull(hub, gateway, tmp_path):
    first = f"{SOURCE}/m-Q8_0.gguf"
    write_config(tmp_path, [{"id": "a", "source": first, "mmproj": f"{SOURCE}/mmproj.gguf"}])
    gateway("pull", "a")
    for name in hub.files:
        hub.files[name] += b"new"
    assert (last_byte(f"{SOURCE}/m-Q4_K_M.gguf"), last_byte(first)) == (b"w", b"8")

    for refused, status in [("m-Q8_0.gguf", 404), ("mmproj.gguf", 403), ("", 401)]:
        hub.refusals = {refused: (status, "Accept the licence first.")}
        with pytest.raises(SystemExit, match=f"{status}: Accept the licence first"):
            gateway("pull", "a")
        hub.asked.clear()
        assert (last_byte(first), hub.asked) == (b"8", [])

    hub.refusals = {}
    gateway("pull", "a")
    assert last_byte(first) == b"w"
    assert len(large_files(tmp_path)) == 3, "the old commit's files are gone"


def test_a_chat_template_is_pulled_listed_and_removed(hub, gateway, tmp_path, tiny_gguf):
    entry = {"id": "a", "source": str(tiny_gguf), "chat_template": f"{SOURCE}/chat/new.jinja"}
    write_config(tmp_path, [entry])
    with pytest.raises(SystemExit, match=r"has no chat_template chat/new\.jinja"):
        gateway("pull", "a")
    hub.files["chat/new.jinja"] = b"{{ messages[0].content }}"
    assert "not pulled" in gateway("models")
    gateway("pull", "a")
    assert "ready" in gateway("models")

    hub.files["chat/new.jinja"] = b""
    with pytest.raises(SystemExit, match="holds no template"):
        gateway("pull", "a")
    files = prepare_files(ModelEntry(**entry), lambda _: None)
    assert files.chat_template == "{{ messages[0].content }}"
    gateway("rm", "a")
    assert "not pulled" in gateway("models")


def test_what_the_hub_s_cache_already_has_needs_no_network(hub):
    snapshot_download(REPOSITORY)
    hub.files["m-Q8_0.gguf"] += b"new"
    hub.asked.clear()
    assert is_prepared(ModelEntry(id="a", source=f"{SOURCE}/m-Q8_0.gguf"))
    assert (last_byte(f"{SOURCE}/m-Q8_0.gguf"), hub.asked) == (b"8", [])


def test_a_tokenizer_is_refused_before_the_weights_come(hub, gateway, tiny_checkpoint):
    hub.files = checkpoint_files(tiny_checkpoint)
    rules = json.loads(hub.files["tokenizer.json"]) | {"normalizer": {"type": "Lowercase"}}
    hub.files["tokenizer.json"] = json.dumps(rules).encode()
    with pytest.raises(SystemExit, match="a tokenizer unlike"):
        gateway("pull", SOURCE)
    assert not [path for path in hub.asked if path.endswith(".safetensors")]


def test_an_import_is_on_disk_once(hub, gateway, tmp_path, tiny_checkpoint):
    hub.files = checkpoint_files(tiny_checkpoint)
    assert "imported as Q8_0" in gateway("pull", SOURCE)
    assert [file.suffix for file in large_files(tmp_path)] == [".gguf"]
    hub.asked.clear()
    gateway("pull", SOURCE)
    assert not [path for path in hub.asked if "resolve" in path]

    assert "imported as Q4_0" in gateway("pull", f"{SOURCE}:Q4_0")
    small, large = sorted(file.stat().st_size for file in large_files(tmp_path))
    assert small < 0.7 * large
    with pytest.raises(SystemExit, match=r"no quantization Q4_X.*Q4_K_M"):
        gateway("pull", f"{SOURCE}:Q4_X")


def test_an_import_an_update_and_rm_free_their_downloads(
    any_hub, gateway, tmp_path, tiny_checkpoint
):
    gateway("pull", f"{SOURCE}/m-Q8_0.gguf")
    any_hub.files["m-Q8_0.gguf"] += b"new"
    gateway("pull", f"{SOURCE}/m-Q8_0.gguf")
    assert len(large_files(tmp_path)) == 1
    assert "MB freed" in gateway("rm", f"{SOURCE}/m-Q8_0.gguf")
    any_hub.files = checkpoint_files(tiny_checkpoint)
    gateway("pull", SOURCE)
    assert [file.suffix for file in large_files(tmp_path)] == [".gguf"]


def test_a_download_reports_its_progress_before_it_is_whole(any_hub):
    def halfway():
        wait_until(lambda: reports)
        first.append(reports[0])

    reports, first = [], []
    any_hub.files["m-Q8_0.gguf"], any_hub.halfway = bytes(24 * 2**20), halfway
    prepare_gguf(ModelEntry(id="a", source=f"{SOURCE}/m-Q8_0.gguf"), reports.append)
    assert 0 < first[0].done < first[0].total == reports[-1].done == 24 * 2**20


def test_what_a_killed_download_left_is_deleted(any_hub, gateway, tmp_path):
    def partials():
        return list(tmp_path.glob("hub/*/blobs/*.incomplete"))

    source = f"{SOURCE}/m-Q8_0.gguf"
    env = {"HF_ENDPOINT": any_hub.url, "HF_HUB_CACHE": constants.HF_HUB_CACHE}
    env["HF_HUB_DISABLE_XET"] = str(constants.HF_HUB_DISABLE_XET)
    pull = subprocess.Popen([sys.executable, "-m", "gateway", "pull", source], env=os.environ | env)
    any_hub.halfway = pull.kill
    assert pull.wait(60) == -9
    (ours,) = partials()
    (theirs := ours.with_name("another.12345678.incomplete")).touch()
    any_hub.halfway = lambda: None
    gateway("pull" if any_hub.speaks_xet else "rm", source)
    assert partials() == [theirs]


@pytest.mark.parametrize("any_hub", ["xet"], indirect=True)
def test_a_refusal_by_xet_is_a_message(any_hub, gateway):
    any_hub.refusals = {"xet": (403, "Forbidden")}
    with pytest.raises(SystemExit, match=r"cannot download .*403"):
        gateway("pull", f"{SOURCE}/m-Q8_0.gguf")


@pytest.mark.parametrize("by_commit", [False, True])
def test_what_another_program_downloaded_stays(any_hub, gateway, tiny_checkpoint, by_commit):
    any_hub.files |= checkpoint_files(tiny_checkpoint)
    revision = HfApi().model_info(REPOSITORY).sha if by_commit else "main"
    for name in any_hub.files:
        theirs = Path(hf_hub_download(REPOSITORY, name, revision=revision)).parent
    for source in (SOURCE, f"{SOURCE}:Q8_0"):
        gateway("pull", source)
        assert "another program downloaded it" in gateway("rm", source)
    assert checkpoint_files(theirs) == any_hub.files


@pytest.mark.parametrize("theirs", [False, True])
def test_a_pull_with_no_record_of_downloads_is_ours_unless_a_branch_names_it(
    hub, gateway, tmp_path, theirs
):
    if theirs:
        hf_hub_download(REPOSITORY, "m-Q8_0.gguf")
    gateway("pull", f"{SOURCE}/m-Q8_0.gguf")
    next(tmp_path.glob("cache/gateway/pulls/*/downloads")).unlink()
    gateway("rm", f"{SOURCE}/m-Q8_0.gguf")
    assert len(large_files(tmp_path)) == theirs


@pytest.mark.parametrize("spelling", ["file", "folder", "link", "links", "own mmproj"])
def test_what_an_entry_names_by_a_path_outlives_an_update_and_rm(hub, gateway, tmp_path, spelling):
    names = [f"m-0000{part}-of-00002.gguf" for part in (1, 2)]
    hub.files = dict.fromkeys(names[:1], hub.files["m-Q8_0.gguf"]) | {names[1]: b"second"}
    entry = {"id": "a", "source": f"{SOURCE}/{names[0]}"}
    first = prepare_gguf(ModelEntry(**entry), lambda _: None)
    (tmp_path / "links").mkdir()
    for name in names:
        (tmp_path / "links" / name).symlink_to(first.with_name(name).resolve())
    path = {"folder": first.parent, "link": f"links/{names[0]}", "links": "links"}.get(spelling)
    other = {"id": "b", "source": path or first}
    write_config(tmp_path, [entry | {"mmproj": first}] if "own" in spelling else [entry, other])
    before = checkpoint_files(first.parent)
    assert "an entry names it by a path" in gateway("rm", "a")

    prepare_gguf(ModelEntry(**entry), lambda _: None)
    hub.files[names[1]] += b"new"
    with suppress(SystemExit):  # these shards cannot load
        gateway("pull", "a")
    assert checkpoint_files(first.parent) == before


def test_an_embedder_that_transformers_downloaded_still_gets_its_pooling(hub, tmp_path):
    folder = add_modules(make_encoder(tmp_path / "embedder", "bert"), {"pooling_mode": "cls"})
    hub.files = checkpoint_files(folder)
    snapshot_download(REPOSITORY, allow_patterns=["config.json", "tokenizer.json", "model.*"])
    imported = prepare_gguf(ModelEntry(id="a", source=SOURCE), lambda _: None)
    assert read_header(imported).number("bert.pooling_type") == POOLINGS["cls"]


def test_an_embedder_and_the_ad_filter_share_a_repository(hub, gateway, tmp_path):
    make_sentence_encoder(folder := tmp_path / "encoder")
    make_encoder(folder, "bert")  # it replaces the weights, and adds their tokenizer.json
    hub.files = checkpoint_files(add_modules(folder, {"pooling_mode": "mean"}))
    ads = make_headed_classifier(tmp_path / "ads", 0)
    write_config(tmp_path, [ads, {"id": "embedder", "source": SOURCE}])

    def states():
        return re.findall(r"ready|not pulled", gateway("models"))

    gateway("pull", "ads")
    gateway("pull", "embedder")
    assert states() == ["ready", "ready"]
    gateway("rm", "embedder")
    assert states() == ["ready", "not pulled"]
    gateway("pull", "embedder")
    gateway("rm", "ads")
    assert states() == ["not pulled", "ready"]


def test_rm_frees_what_no_other_model_needs(hub, gateway, tmp_path, tiny_checkpoint):
    models = [{"id": kind, "source": f"{SOURCE}:{kind}"} for kind in ("Q8_0", "Q4_K_M")]
    models += [{"id": "twin", "source": f"{SOURCE}:Q8_0"}, {"id": "own", "source": tiny_checkpoint}]
    write_config(tmp_path, models)
    for model in models:
        gateway("pull", model["id"])
    before = checkpoint_files(tiny_checkpoint)
    assert re.search(r"KB freed(?s:.*)is not a download, and stays", gateway("rm", "own"))
    assert checkpoint_files(tiny_checkpoint) == before
    assert "stays, for Q8_0" in gateway("rm", "twin")

    with (
        patch.object(Path, "unlink", side_effect=KeyboardInterrupt),
        pytest.raises(SystemExit),
    ):
        gateway("rm", "Q4_K_M")
    gateway("rm", "Q4_K_M")
    assert re.findall(r"ready|not pulled", gateway("models")) == ["ready", "not pulled"] * 2
    assert prepare_files(ModelEntry(**models[0]), lambda _: None).projector.exists()
    gateway("rm", "Q8_0", "twin")
    assert large_files(tmp_path) == []


def test_a_model_that_cannot_load_is_never_ready(hub, gateway, tmp_path, tiny_gguf):
    hub.files["m-Q8_0.gguf"] = b"<html>Not Found</html>"
    with pytest.raises(SystemExit, match="was pulled, but cannot load"):
        gateway("pull", f"{SOURCE}:Q8_0")
    models = [
        {"id": "absent", "source": "absent.gguf"},
        {"id": "elsewhere", "source": tiny_gguf, "backends": ["cann"]},
        {"id": "large", "source": tiny_gguf},
    ]
    write_config(tmp_path, models, memory_limit="1MB")
    listed = gateway("models")
    assert (listed.count("cannot load"), listed.count("ready")) == (4, 0)
    assert re.search(r"does not exist(?s:.*)cann(?s:.*)memory_limit leaves 1.0 MB", listed)
