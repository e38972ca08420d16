"""What both stages learn from: windows, cut as they will be when served."""

import random
from typing import NamedTuple

from gateway.engines.classifier.disguises import undisguise
from gateway.engines.classifier.text import WINDOW, edges, windows
from gateway.moderation.dataset import Example

COVERED_SHARE = 0.15


class Lesson(NamedTuple):
    window: str
    is_ad: bool
    weight: float = 1


def lessons(examples: list[Example], *, ad_weight: float = 1, weight: float = 1) -> list[Lesson]:
    """Return every window, plus some short ads hidden behind ordinary text, as spammers do."""
    chance = random.Random(0)
    normal = [example.text for example in examples if not example.is_ad]
    covers = [text for text in normal if len(text.encode()) > WINDOW / 2] or normal

    def covered(text: str) -> str:
        return windows(" ".join([*chance.choices(covers, k=2), text]), undisguise)[-1]

    result: list[tuple[str, bool]] = []
    for example in examples:
        pieces = windows(example.text, undisguise)
        if not example.is_ad:
            pieces += edges(pieces)  # an ad's own ends may be innocent
        result += [(window, example.is_ad) for window in pieces]
        if normal and example.is_ad and len(pieces) == 1 and chance.random() < COVERED_SHARE:
            # The second keeps a model from learning that a change of subject is an ad.
            result += [(covered(example.text), True), (covered(chance.choice(normal)), False)]
    return [Lesson(text, is_ad, weight * (ad_weight if is_ad else 1)) for text, is_ad in result]
