"""What a forward pass costs, by its number of tokens and the length of their contexts."""

from bisect import bisect_left
from dataclasses import dataclass, replace

LEARNING = 0.1  # how much of an error one timing corrects
OUTLIER = 2.0  # a pass that took longer than this many estimates was held up by something else


@dataclass(frozen=True)
class StepCosts:
    """Seconds for a step of so many tokens, measured as the model loads."""

    sizes: list[int]
    seconds: list[float]
    attention: float = 0.0
    """Seconds for one token to attend to one cell. The measured steps had next to no cells."""
    context: float = 0.0
    """The mean number of cells that a token of the next step attends to."""
    scale: float = 1.0

    def of(self, tokens: int) -> float:
        high = min(max(bisect_left(self.sizes, tokens), 1), len(self.sizes) - 1)
        left, right = self.sizes[high - 1], self.sizes[high]
        less, more = self.seconds[high - 1], self.seconds[high]
        measured = less + (more - less) * (tokens - left) / (right - left)
        return self.scale * (measured + self.attention * self.context * tokens)

    def most_within(self, seconds: float) -> int:
        """The largest measured step that takes no longer, or else the smallest."""
        return max((size for size in self.sizes if self.of(size) <= seconds), default=1)

    def rescaled(self, expected: float, seconds: float) -> "StepCosts":
        """After work that should have taken `expected` took `seconds`."""
        ratio = min(seconds / expected, OUTLIER)
        return replace(self, scale=self.scale * (1 + LEARNING * (ratio - 1)))
