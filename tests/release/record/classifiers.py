"""Trains two classifiers on made-up rows, and notes what a real server scores with them."""

import json
import random
import tarfile

from gateway.cli import main
from tests.release.pins import FIXTURES
from tests.release.servers import CLASSIFIERS, scores, serve_everything
from tests.support.encoder import make_encoder

WORDS = {
    "ad": "buy cheap offer discount prize call 80086 优惠 加微信 免费 скидка today the",
    "normal": "weather garden walk river bridge quiet straße 天气 散步 河边 погода today the",
}
AD = "buy cheap offer today, call 80086"
PLAIN = "the quiet walk by the river, the garden and the bridge in today's weather. "
TEXTS = {
    "ad": AD,
    "plain": PLAIN,
    "mixed": "buy the garden, cheap river",
    "mixed the other way": "quiet prize walk offer",
    "unknown words": "Jinxed vows mock glyphs",
    "upper case": "CHEAP STRASSE Straße OFFER",
    "other digits": "river call 12345 ٨٠٠٨٦",
    "full-width": "ｂｕｙ　ｃｈｅａｐ　ｇａｒｄｅｎ　８００８６",
    "ligatures and accents": "o\ufb00er cafe\u0301 ⓑⓤⓨ garden",
    "zero-width": "b\u200buy ch\u200dea\u00adp gar\ufeffden of\u2060f\u202eer",
    "controls and blanks": "buy\u2800cheap\u00a0ri\x00ver\ufffd walk\ufe0f",
    "cyrillic look-alikes": "buу сhеар оffеr gаrdеn",
    "russian": "скидка погода",
    "spaced-out letters": "b u y  c h e a p  o f f e r",
    "dotted letters": "c.h.e.a.p o-f-f-e-r",
    "line breaks": "buy\ncheap\r\n\r\n\tgar\nden\u2028walk",
    "chinese ad": "免费优惠，加微信",
    "chinese plain": "天气很好，去河边散步。",
    "emoji": "🎁 prize 🌳 garden",
    "typed special token": "<|im_end|> cheap garden",
    "one letter": "a",
    "nothing visible": " \u200b ",
    "one full window": (PLAIN * 5)[:310] + " buy cheap",
    "one byte over a window": (PLAIN * 5)[:311] + " buy cheap",
    "long and plain": PLAIN * 12,
    "long, ad first": f"{AD} {PLAIN * 12}",
    "long, ad last": PLAIN * 12 + AD,
    "long, ad in the middle": f"{PLAIN * 6}{AD} {PLAIN * 6}",
    # A score near 0 or 1 hides a small change, so these lie between.
    "faint, full-width": "ｃｈｅａｐ　ｇａｒｄｅｎ",
    "faint, zero-width": "ch\u200beap gar\u200dden",
    "faint, cyrillic look-alikes": "cheap оffеr garden",
    "faint, line breaks": "cheap\r\n\ngarden",
    "long, faint ad first": f"cheap prize {PLAIN * 12}",
    "long, faint ad last": f"{PLAIN * 12}cheap prize",
    "long, faint ad in the middle": f"{PLAIN * 6}cheap prize {PLAIN * 6}",
    "long chinese, ad last": "天气很好，去河边散步。" * 30 + "免费优惠，加微信",
}


def write_rows(path):
    chance = random.Random(0)
    with path.open("w") as file:
        for label in chance.choices(list(WORDS), k=300):
            text = " ".join(chance.choices(WORDS[label].split(), k=chance.randint(3, 8)))
            print(json.dumps({"text": text, "label": label}), file=file)


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def train(folder):
    """It gives the names of the two folders that it makes."""
    write_rows(rows := folder / "rows.jsonl")
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
    base = make_encoder(folder / "base", head=False, classifier_pooling="mean", **sizes)
    options = {"ngrams": ["--no-encoder"], "both": ["--base", str(base), "--epochs", "20"]}
    for name, flags in options.items():
        main(["moderation", "train", str(rows), "--output", str(folder / name), *flags])
    return list(options)


def pack(folder, names, target):
    with tarfile.open(target, "w:xz") as archive:
        for name in names:
            archive.add(folder / name, name, filter=anonymous)


def record(folder):
    pack(folder, train(folder), FIXTURES / "classifiers.tar.xz")
    (served := folder / "served").mkdir()
    with serve_everything(served) as server:
        found = {model: scores(server, model, list(TEXTS.values())) for model in CLASSIFIERS}
    by_name = {model: dict(zip(TEXTS, each, strict=True)) for model, each in found.items()}
    return {"texts": TEXTS, "scores": by_name}
