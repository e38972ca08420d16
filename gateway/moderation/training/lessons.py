"""What both stages learn from: windows, cut as they will be when served."""

import random
from typing import NamedTuple

from gateway.engines.classifier.evidence import with_evidence
from gateway.engines.classifier.pieces import blocks
from gateway.engines.classifier.text import WINDOW, edges, windows
from gateway.moderation.dataset import Example

COVERED_SHARE = 0.15


class Lesson(NamedTuple):
    window: str
    is_ad: bool
    weight: float = 1
    example: Example | None = None
    """The row that it was made from."""


def lessons(examples: list[Example], *, ad_weight: float = 1, weight: float = 1) -> list[Lesson]:
    """Return every window, plus some short ads hidden behind ordinary text, as spammers do."""
    chance = random.Random(0)
    normal = [example.text for example in examples if not example.is_ad]
    covers = [text for text in normal if len(text.encode()) > WINDOW / 2] or normal

    def covered(text: str) -> list[str]:
        return windows(" ".join([*chance.choices(covers, k=2), text]), with_evidence)[-1:]

    result = []
    for example in examples:
        own = windows(example.text, with_evidence)
        if not example.is_ad:  # an ad's own ends and blocks may be innocent
            own += edges(own)
            own += [cut for each in blocks(example.text) for cut in windows(each, with_evidence)]
        taught = [(window, example.is_ad) for window in dict.fromkeys(own)]
        if normal and example.is_ad and len(own) == 1 and chance.random() < COVERED_SHARE:
            # The second keeps a model from learning that a change of subject is an ad.
            taught += [(window, True) for window in covered(example.text)]
            taught += [(window, False) for window in covered(chance.choice(normal))]
        for window, is_ad in taught:
            result.append(Lesson(window, is_ad, weight * (ad_weight if is_ad else 1), example))
    return result
