import json
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from gateway import ModelEntry
from gateway.engines.classifier.folder import ClassifierFolder
from gateway.engines.classifier.learning.refit import Refitter
from gateway.engines.classifier.learning.rehearsal import Row, shipped_rows, unmasked
from gateway.engines.classifier.loading import load_cascade
from tests.support.encoder import AD, PLAIN, guild_notices


@pytest.fixture(scope="module")
def refitter():
    entry = ModelEntry(id="ads", engine="classifier", source="builtin:ads")
    return Refitter(load_cascade(entry, ClassifierFolder.find(entry, print), print))


def test_a_refit_learns_a_new_kind_of_ad_and_keeps_what_was_known(refitter):
    *labelled, new = guild_notices(41)
    correction = refitter.refit(refitter.read(Row(text, True) for text in labelled))
    before, after = refitter.cascade, replace(refitter.cascade, corrections=(correction,))
    assert before.score(new) < 0.5 < 0.9 < after.score(new)
    assert after.score(PLAIN) < 0.5 < 0.9 < after.score(AD)


def test_labels_that_would_ruin_it_are_not_used(refitter):
    rows = shipped_rows(held_out=False) + Random(0).sample(shipped_rows(held_out=True), 300)
    assert refitter.refit(refitter.read(Row(row.text, not row.is_ad) for row in rows)) is None


@pytest.mark.parametrize("is_ad", [True, False])
def test_right_labels_of_one_class_add_few_errors_of_the_other(refitter, is_ad):
    lines = (Path(__file__).parents[2] / "data/ads/zh-groups.jsonl").read_text().splitlines()
    rows = [Row(unmasked(each["text"]), each["label"] == "ad") for each in map(json.loads, lines)]
    labels = [row for row in rows if row.is_ad == is_ad]
    others = [row for row in rows if row.is_ad != is_ad]
    correction = refitter.refit(refitter.read(labels))
    before, after = (
        sum((cascade.score(row.text) >= 0.9) != row.is_ad for row in others)
        for cascade in (refitter.cascade, replace(refitter.cascade, corrections=(correction,)))
    )
    assert after - before <= 0.01 * len(others)


def test_masks_are_filled_the_same_way_each_time():
    text = unmasked("max t.example/a_xxxx, 看看shop.example 138xxxxxxxx")
    assert text == unmasked("max t.example/a_xxxx, 看看shop.example 138xxxxxxxx")
    assert text.startswith("max t.me/a_")
    assert "example" not in text
    assert text[-11:].isdigit()
