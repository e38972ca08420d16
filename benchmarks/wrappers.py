"""How many ads the filter catches inside wrappers, and what taking them apart costs."""

import argparse
import html
import json
import time
from collections.abc import Callable
from random import Random

from tabulate import tabulate

from gateway.config.entry import ModelEntry
from gateway.config.settings import DEFAULT_THRESHOLD
from gateway.engines.classifier.folder import ClassifierFolder
from gateway.engines.classifier.learning.rehearsal import shipped_rows
from gateway.engines.classifier.loading import load_cascade
from gateway.engines.classifier.pieces import blocks, pieces

NICKNAMES = ["小明", "阿强", "Alice", "夜雨听风", "xX_Steve_Xx", "Иван", "猫猫头", "Budi S."]


def _event(text: str, name: str, number: int) -> dict[str, object]:
    sender = {"SenderNickname": name, "SenderUserId": str(number)}
    return sender | {"Message": text, "MessageID": number // 7, "SendTime": "2026-03-01T12:00:09"}


WRAPPERS: dict[str, Callable[[str, str, int], str]] = {
    "none": lambda text, *_: text,
    "NoneBot": lambda *event: json.dumps(_event(*event), ensure_ascii=False),
    "escaped JSON": lambda *event: json.dumps(_event(*event)),
    "JSON in JSON": lambda *event: json.dumps(
        {"type": "group_message", "platform": "qq", "data": json.dumps(_event(*event))}
    ),
    "a Python dict": lambda *event: f"New event: {_event(*event)}",
    "a reminder": lambda text, name, number: (
        f"{text}\n<system_reminder>User ID: {number}, Nickname: {name}\n"
        "Current datetime: 2026-03-01 12:00 (CST), Weekday: Sunday</system_reminder>"
    ),
    "XML": lambda text, name, number: (
        f'<message from="{name}" id="{number}"><time>12:00</time>'
        f"<body>{html.escape(text)}</body></message>"
    ),
    "a transcript": lambda text, name, number: f"[{name}({number})/12:00:09]: {text}",
    "fields": lambda text, name, number: (
        f"Channel: general\nSender: {name} (id {number})\nTime: 2026-03-01 12:00\nMessage: {text}"
    ),
    "prose": lambda text, name, _: (
        f"You are replying in a group chat. {name} has just written this:\n\n{text}\n\n"
        "Answer in a friendly way, in the language of the message."
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="builtin:ads-multilingual")
    arguments = parser.parse_args()
    entry = ModelEntry(id="ads", engine="classifier", source=arguments.model)
    cascade = load_cascade(entry, ClassifierFolder.find(entry, lambda _: None), lambda _: None)
    chance = Random(0)
    rows = [
        (example, chance.choice(NICKNAMES), chance.randrange(10**8, 10**10))
        for example in shipped_rows(held_out=True)
    ]
    ads = [row for row in rows if row[0].is_ad]
    others = [row for row in rows if not row[0].is_ad]
    table, caught_bare = [], None
    for name, wrap in WRAPPERS.items():
        texts = [wrap(example.text, sender, number) for example, sender, number in [*ads, *others]]
        started = time.perf_counter()
        for text in texts:
            for piece in pieces(text):
                blocks(piece)
        taken_apart = time.perf_counter()
        flags = [cascade.score(text) >= DEFAULT_THRESHOLD for text in texts]
        scored = time.perf_counter()
        caught = {index for index in range(len(ads)) if flags[index]}
        caught_bare = caught_bare or caught
        share = (taken_apart - started) / (scored - taken_apart)
        kept = len(caught & caught_bare) / len(caught_bare)
        each = 1000 * (scored - taken_apart) / len(texts)
        table.append([name, f"{kept:.1%}", sum(flags[len(ads) :]), f"{each:.1f}", f"{share:.1%}"])
    print(
        f"{len(ads)} ads, of which {len(caught_bare or ())} are caught bare; {len(others)} others"
    )
    print(tabulate(table, ["Wrapper", "Still caught", "False flags", "ms", "Taking apart"]))


if __name__ == "__main__":
    main()
