"""What a classifier scores of a message, and how those scores make the message's own."""

from dataclasses import dataclass, field

from gateway.engines.classifier.learning.rulings import Rulings
from gateway.engines.classifier.pieces import blocks, pieces

FAINT, DOUBTFUL, SURE = 0.1, 0.5, 0.9


@dataclass(eq=False, slots=True)
class TextScore:
    score: float
    stages: list[str]
    key: bytes | None = None
    """The text's key in the `ScoreCache`. A ruling has none, and is not cached."""


@dataclass(eq=False, slots=True)
class Passage:
    """A piece of a message, or a block of a piece."""

    text: str
    unruled: str
    """What is left of it for the model to score."""
    ruled_by: list[str] = field(default_factory=list)
    result: TextScore = field(default_factory=lambda: TextScore(0, []))
    blocks: list["Passage"] = field(default_factory=list)

    @property
    def score(self) -> float:
        return max([self.result.score, *(block.result.score for block in self.blocks)])

    @property
    def stages(self) -> list[str]:
        decisive = max([self, *self.blocks], key=lambda each: each.result.score)
        return list(dict.fromkeys([*self.ruled_by, *decisive.ruled_by, *decisive.result.stages]))

    @property
    def suspect(self) -> str:
        """The text to review: the one block that is an ad, if the others only wrap it."""
        doubtful = [block for block in self.blocks if block.result.score >= DOUBTFUL]
        is_alone = len(doubtful) == 1 and doubtful[0].result.score >= min(SURE, self.score)
        return doubtful[0].text if is_alone else self.text


def passages(message: str, rulings: Rulings) -> list[Passage]:
    """Take a message apart, and apply the operator's rulings to each piece and block."""
    found = [_with_blocks(_ruled(piece, rulings), rulings) for piece in pieces(message)]
    if [piece.text for piece in found] == [message] or any(piece.score for piece in found):
        return found
    whole = _ruled(message, rulings)  # a label may be on the message with its wrapper
    return found if whole.unruled else [whole]


def suspect(found: list[Passage]) -> str:
    """Return the text to review. Where nothing is doubtful, that is the longest piece."""
    doubtful = [piece for piece in found if piece.score >= FAINT]
    if doubtful:
        return max(doubtful, key=lambda piece: piece.score).suspect
    return max((piece.text for piece in found), key=len, default="")


def _ruled(text: str, rulings: Rulings) -> Passage:
    if not (ruling := rulings.on(text)):
        return Passage(text, text)
    return Passage(text, ruling.uncovered, [ruling.stage], TextScore(float(ruling.is_ad), []))


def _with_blocks(piece: Passage, rulings: Rulings) -> Passage:
    text = piece.text if piece.score else piece.unruled
    piece.blocks = [_ruled(block, rulings) for block in blocks(text)]
    if piece.score:  # it is settled, and only which block is the ad is of use
        piece.blocks = [block for block in piece.blocks if block.score]
    for block in piece.blocks:
        if block.ruled_by:
            piece.unruled = piece.unruled.replace(block.text, block.unruled)
    return piece
