"""What the operator has decided outright. It comes before any model."""

from dataclasses import dataclass, field

from gateway.engines.classifier.learning.near_copies import KnownText, NearCopies
from gateway.engines.classifier.learning.phrase_list import PhraseList, contacts, fold
from gateway.neutral.requests import TeachRequest


@dataclass(frozen=True, eq=False)
class Rulings:
    labels: dict[str, KnownText] = field(default_factory=dict)
    copies: NearCopies = field(default_factory=lambda: NearCopies([]))
    allow: PhraseList = field(default_factory=lambda: PhraseList([]))
    deny: PhraseList = field(default_factory=lambda: PhraseList([]))

    def taught(self, lesson: TeachRequest) -> "Rulings":
        removed = set(lesson.removed)
        labels = {key: known for key, known in self.labels.items() if key not in removed}
        labels |= {label.id: KnownText.of(label) for label in lesson.added}
        copies = NearCopies(list(labels.values()))
        return Rulings(labels, copies, PhraseList(lesson.allow), PhraseList(lesson.deny))

    def on(self, text: str) -> tuple[float, str] | None:
        """Return the score and the stage that gave it, or None if no ruling covers the text."""
        if not (self.deny or self.copies or self.allow):
            return None
        folded = fold(text)
        if self.deny.matches(folded):
            return 1.0, "deny"
        if label := self.copies.find(text, folded):
            return float(label.is_ad), "labels"
        rest = self.allow.without_matches(folded)
        if rest != folded and not contacts(rest):  # or an ad would only have to quote the list
            return 0.0, "allow"
        return None
