from unittest.mock import patch

import pytest

from gateway import ModelEntry
from gateway.cli import main
from gateway.engines.classifier.folder import ClassifierFolder
from gateway.engines.classifier.loading import load_cascade
from gateway.moderation.training.fit import choose_band
from tests.support.encoder import AD, PLAIN, guild_notices, make_encoder, write_examples
from tests.support.server import serve


@pytest.fixture
def data(tmp_path):
    return str(write_examples(tmp_path / "data.jsonl"))


def train(data, output, *options):
    main(["moderation", "train", data, "--output", str(output), *options])


def load(folder):
    entry = ModelEntry(id="ads", engine="classifier", source=str(folder))
    return load_cascade(entry, ClassifierFolder.read(folder), print)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_trained_folder_is_reported_on_and_served(tmp_path, data, capsys):
    base = make_encoder(tmp_path / "base", head=False)
    train(data, tmp_path / "mine", "--base", str(base), "--epochs", "4")
    report = capsys.readouterr().out
    assert all(word in report for word in ("fp32", "int8", "n-grams settle", "worst mistakes"))
    entry = {"engine": "classifier", "source": "mine", "threads": 1}
    models = [{"id": "both", **entry}, {"id": "encoder", "stages": ["encoder"], **entry}]
    with serve(tmp_path, models) as server:
        for model in ("both", "encoder"):
            body = {"model": model, "texts": ["buy cheap zorblax offer", "walk the river garden"]}
            results = server.http.post("/predict", json=body).json()["results"]
            assert [result["label"] for result in results] == ["ad", "normal"]
        assert server.http.get("/health").json()["stages"] == ["ngrams", "encoder"]


def test_an_interrupted_run_leaves_the_earlier_classifier_whole(tmp_path, data, tiny_encoder):
    train(data, tmp_path / "mine", "--no-encoder")
    before = contents(tmp_path / "mine")
    with (
        patch("torch.optim.AdamW.zero_grad", side_effect=KeyboardInterrupt),
        pytest.raises(SystemExit, match="130"),
    ):
        train(data, tmp_path / "mine", "--base", str(tiny_encoder))
    assert contents(tmp_path / "mine") == before
    assert {path.name for path in tmp_path.iterdir()} == {"mine", "data.jsonl"}
    train(data, tmp_path / "mine", "--no-encoder", "--held-out", "0")
    assert contents(tmp_path / "mine") != before


def test_a_folder_with_other_files_is_not_replaced(tmp_path, data):
    with pytest.raises(SystemExit, match=r"holds data\.jsonl"):
        train(data, tmp_path, "--no-encoder")


def test_the_band_widens_to_cover_what_the_ngrams_get_wrong():
    truth = [True, False, True, False]
    assert choose_band([0.99, 0.01, 0.8, 0.2], [1, 0, 1, 0], truth) == (0.1, 0.9)
    assert choose_band([0.99, 0.01, 0.03, 0.96], [1, 0, 1, 0], truth) == (0.02, 0.98)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([(f"text {n}", "ad") for n in range(99)], "labelled normal"),
        ([(f"text {n}", ["ad", "normal"][n % 2]) for n in range(10)], "too few rows"),
        ([(f"text {n % 2}", ["ad", "normal"][n % 2]) for n in range(99)], "too few rows"),
    ],
)
def test_too_few_rows_or_one_class_are_refused(tmp_path, rows, cause):
    (tmp_path / "a.csv").write_text("\n".join(map(",".join, [("text", "label"), *rows])))
    with pytest.raises(SystemExit, match=cause):
        train(str(tmp_path / "a.csv"), tmp_path / "mine", "--no-encoder", "--held-out", "0")
    assert not (tmp_path / "mine").exists()


def test_training_from_a_built_in_keeps_what_it_knew(tmp_path, capsys):
    *notices, new = guild_notices(41)
    rows = [f'"{text}",广告' for text in notices] + [f"早上好 {n} 号,正常" for n in "abcdefghij"]
    (tmp_path / "a.csv").write_text("\n".join(["text,label", ",正常", *rows]), "gbk")
    with pytest.raises(SystemExit, match="--encoding"):
        train(str(tmp_path / "a.csv"), tmp_path / "mine", "--base", "builtin:ads")
    train(str(tmp_path / "a.csv"), tmp_path / "mine", "--base", "builtin:ads", "--encoding", "gbk")
    assert "skipped 1 with no text" in capsys.readouterr().out
    cascade = load(tmp_path / "mine")
    assert [cascade.score(text) > 0.9 for text in (new, AD, PLAIN)] == [True, True, False]


def test_the_ngrams_settle_only_text_like_their_own(tmp_path, data):
    train(data, tmp_path / "mine", "--no-encoder")
    ngrams = load(tmp_path / "mine").ngrams
    assert ngrams.knows("walk the river garden")
    assert not ngrams.knows("walk the token presale")
