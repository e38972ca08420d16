"""How a classifier fares on long messages: held-out ads behind ordinary text, and that alone."""

import argparse
from pathlib import Path
from random import Random

from gateway.config.file import single_model_config
from gateway.config.settings import DEFAULT_THRESHOLD
from gateway.engines.classifier.cascade import Cascade
from gateway.engines.classifier.folder import ClassifierFolder
from gateway.moderation.dataset import read_examples
from gateway.moderation.training.evaluate import score_all

CHARACTERS = 4000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="builtin:ads, or what `gateway moderation train` wrote")
    parser.add_argument("files", nargs="+", type=Path, help="its data; held-out rows are used")
    arguments, chance = parser.parse_args(), Random(0)
    entry = single_model_config(arguments.source, "classifier").entry(None)
    folder = ClassifierFolder.find(entry, lambda _: None)
    cascade = Cascade.load(entry, folder, lambda _: None)
    share = folder.manifest.held_out if folder.manifest else 1
    rows = [row for file in arguments.files for row in read_examples(file) if row.lot < share]
    ads = [row.text for row in rows if row.is_ad]
    long = [row.text for row in rows if not row.is_ad and len(row.text) > 200]
    covers = [" ".join(chance.choices(long, k=20))[:CHARACTERS] for _ in ads]
    cases = {
        "an ad alone": ads,
        "an ad behind ordinary text": list(map(" ".join, zip(covers, ads, strict=True))),
        "the ordinary text alone": covers,
    }
    for name, texts in cases.items():
        scores = score_all(cascade, texts, name)
        flagged = sum(score >= DEFAULT_THRESHOLD for score in scores)
        print(f"{name}: {flagged / len(texts):.0%} of {len(texts)} flagged")


if __name__ == "__main__":
    main()
