"""What a forward pass costs, by its number of tokens."""

from bisect import bisect_left
from dataclasses import dataclass, replace

LEARNING = 0.1  # how much of an error one timing corrects
OUTLIER = 2.0  # a pass that took longer than this many estimates was held up by something else


@dataclass(frozen=True)
class StepCosts:
    """Seconds for a step of so many tokens, measured as the model loads."""

    sizes: list[int]
    seconds: list[float]
    scale: float = 1.0
    surcharge: float = 0.0
    """Seconds for each token. Calibration has no long context for them to attend to."""

    def of(self, tokens: int) -> float:
        high = min(max(bisect_left(self.sizes, tokens), 1), len(self.sizes) - 1)
        left, right = self.sizes[high - 1], self.sizes[high]
        less, more = self.seconds[high - 1], self.seconds[high]
        measured = less + (more - less) * (tokens - left) / (right - left)
        return self.scale * measured + self.surcharge * tokens

    def most_within(self, seconds: float) -> int:
        """The largest measured step that takes no longer, or else the smallest."""
        return max((size for size in self.sizes if self.of(size) <= seconds), default=1)

    def rescaled(self, expected: float, seconds: float) -> "StepCosts":
        """After work that should have taken `expected` took `seconds`."""
        ratio = min(seconds / expected, OUTLIER)
        return replace(self, scale=self.scale * (1 + LEARNING * (ratio - 1)))

    def corrected(self, tokens: int, seconds: float) -> "StepCosts":
        """After a timed step. What it took beyond calibration is laid on its tokens.

        That is true of attention, and for any other cause it errs against drafting.
        """
        expected = self.of(tokens)
        error = LEARNING * (min(seconds, OUTLIER * expected) - expected)
        if self.surcharge or (error > 0 and self.scale >= 1):
            return replace(self, surcharge=max(self.surcharge + error / tokens, 0))
        return self.rescaled(expected, seconds)
