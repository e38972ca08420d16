"""What a step costs, and how many guesses it should check. These decisions are pure."""

from bisect import bisect_left
from dataclasses import dataclass, field, replace
from itertools import accumulate, takewhile
from operator import mul

from gateway.runtime.kv.radix_tree import common_length

LEARNING = 0.1  # how much of an error one timing corrects
OUTLIER = 2.0  # a pass that took longer than this many estimates was held up by something else
MARGIN = 1.1  # the expected gain below which a draft is not worth its risk
LEAST_CHANCE = 0.02
TILE = 4  # kernels work in tiles, so a step of 5 tokens can cost more than one of 6
DEEPEST = 7  # the most guesses of a draft model for one sequence in one step
FORESIGHT = 3  # passes of a draft model that are weighed at once: one alone may not fill a tile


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
        """Return the largest measured step size that takes at most `seconds`, or else 1."""
        return max((size for size in self.sizes if self.of(size) <= seconds), default=1)

    def rescaled(self, expected: float, seconds: float) -> "StepCosts":
        """Return the costs, corrected for work that took `seconds` instead of `expected`."""
        ratio = min(seconds / expected, OUTLIER)
        return replace(self, scale=self.scale * (1 + LEARNING * (ratio - 1)))


@dataclass(frozen=True, slots=True)
class Guesses:
    tokens: list[int] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)
    """For each token, how likely it is to be right if those before it are."""

    def merged(self, other: "Guesses") -> "Guesses":
        """Keep the guesses that both share, then follow whichever is surer of the next token."""
        same = common_length(self.tokens, other.tokens)
        rest = max(self, other, key=lambda each: each.rates[same : same + 1])
        agreed = list(map(max, self.rates[:same], other.rates[:same]))
        return Guesses(rest.tokens, agreed + rest.rates[same:])


@dataclass(frozen=True, slots=True)
class Allotment:
    lengths: list[int]
    speed: float
    """The tokens a second that are expected of the whole step."""


@dataclass(frozen=True)
class DraftBudget:
    """One step's budget for guesses. Each of its `streams` also has one token that is no guess."""

    costs: StepCosts
    streams: int
    most: int
    """The most guesses of all streams together."""
    max_uniform_draft: int = 0
    """For a recurrent model: all drafts have one length, which is at most this."""

    def allot(self, rates: list[list[float]], spent: float = 0) -> Allotment:
        """Choose the draft lengths for the fastest step.

        `rates` has each sequence's `Guesses.rates`, and `spent` is the seconds that guessing took.
        """
        chances = [_chances(each) for each in rates]
        best = Allotment([0] * len(rates), self._speed(0, 0, spent))
        drafted = (
            self._evenly(chances, spent)
            if self.max_uniform_draft
            else self._by_chance(chances, spent)
        )
        return drafted if drafted.speed > best.speed * MARGIN ** (1 / self.streams) else best

    def saving(self, rate: float, model: StepCosts) -> float:
        """Return the seconds a token saved by a draft model that is right at this `rate`."""
        streams = self.streams
        # Its first pass also reads the last guess of a draft that was all right.
        guessing, tokens, least = model.of(2 * streams), 1.0, self.costs.of(streams)
        for depth in range(1, min(self.max_uniform_draft or DEEPEST, self.most // streams) + 1):
            tokens += rate**depth
            least = min(least, (guessing + self.costs.of(streams * (1 + depth))) / tokens)
            guessing += model.of(streams)
        return (self.costs.of(streams) - least) / streams

    def worth_extending(
        self, rates: list[list[float]], hopes: dict[int, float], model: StepCosts, spent: float
    ) -> list[int]:
        """Return the indexes of the sequences that a draft model should guess one more token for.

        `hopes` maps the index of each sequence that it can extend to how often it is right there.
        """
        if not hopes:
            return []
        now = self.allot(rates, spent)
        for passes in range(1, FORESIGHT + 1):
            hoped = [each + [hopes.get(index, 0)] * passes for index, each in enumerate(rates)]
            then = self.allot(hoped, spent + passes * model.of(len(hopes)))
            if then.speed > now.speed:
                return [index for index in hopes if then.lengths[index] > len(rates[index])]
        return []

    def _by_chance(self, chances: list[list[float]], spent: float) -> Allotment:
        """Allot the likeliest guesses overall. Chances fall along a draft, so it stays in order."""
        ranked = [(chance, index) for index, each in enumerate(chances) for chance in each]
        ranked = sorted(ranked, key=lambda pair: -pair[0])[: self.most]
        best, best_speed = 0, 0.0
        for count, expected in enumerate(accumulate(chance for chance, _ in ranked), start=1):
            size = self.streams + count
            fits = size % TILE == 0 or size in self.costs.sizes or count == len(ranked)
            if fits and (speed := self._speed(count, expected, spent)) > best_speed:
                best, best_speed = count, speed
        lengths = [0] * len(chances)
        for _, index in ranked[:best]:
            lengths[index] += 1
        return Allotment(lengths, best_speed)

    def _evenly(self, chances: list[list[float]], spent: float) -> Allotment:
        """Allot one length to all. A short draft is padded, at full cost and for no gain."""
        best, expected = Allotment([0] * len(chances), 0), 0.0
        longest = min(
            max(map(len, chances), default=0), self.max_uniform_draft, self.most // self.streams
        )
        for length in range(1, longest + 1):
            expected += sum(each[length - 1] for each in chances if len(each) >= length)
            speed = self._speed(length * self.streams, expected, spent)
            if speed > best.speed:
                best = Allotment([length] * len(chances), speed)
        return best

    def _speed(self, guesses: int, right: float, spent: float) -> float:
        return (self.streams + right) / (spent + self.costs.of(self.streams + guesses))


def _chances(rates: list[float]) -> list[float]:
    """Return each guess's chance of being accepted, as far as it reaches LEAST_CHANCE."""
    return list(takewhile(lambda chance: chance >= LEAST_CHANCE, accumulate(rates, mul)))
