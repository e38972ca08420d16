"""How often a draft model's guesses are right, by how sure it was of them."""

from bisect import bisect
from dataclasses import dataclass, field

CONFIDENCES = [0.1, 0.25, 0.5, 0.75, 0.9]  # the model's own probability of its guess
PRIOR_RATES = [0.3, 0.45, 0.55, 0.7, 0.85, 0.95]
PRIOR_OVERALL = 0.65
RECOVERY = 0.01


@dataclass(slots=True)
class HitRates:
    memory: float
    """The weight that earlier outcomes keep at each new one."""
    overall: float = PRIOR_OVERALL
    """What to expect of a guess that is not yet made."""
    by_confidence: list[float] = field(default_factory=PRIOR_RATES.copy)

    def copy(self, memory: float) -> "HitRates":
        return HitRates(memory, self.overall, list(self.by_confidence))

    def of(self, confidence: float) -> float:
        return self.by_confidence[bisect(CONFIDENCES, confidence)]

    def learn(self, confidence: float, *, right: bool) -> None:
        level = bisect(CONFIDENCES, confidence)
        self.by_confidence[level] += (1 - self.memory) * (right - self.by_confidence[level])
        self.overall += (1 - self.memory) * (right - self.overall)

    def recover(self) -> None:
        """A step went by untried. The text may have become easier, so hope returns slowly."""
        self.overall += RECOVERY * max(PRIOR_OVERALL - self.overall, 0)
