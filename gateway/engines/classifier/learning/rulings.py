"""What the operator has decided outright. It comes before any model."""

from dataclasses import dataclass, field

from gateway.engines.classifier.learning.near_copies import KnownText, NearCopies, added_to
from gateway.engines.classifier.learning.phrase_list import PhraseList, contacts, fold
from gateway.neutral.requests import TeachRequest


@dataclass(frozen=True)
class Ruling:
    stage: str
    is_ad: bool
    uncovered: str = ""
    """What a normal label or the allow list does not cover, which is still to be scored."""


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

    def on(self, text: str) -> Ruling | None:
        if not (self.deny or self.copies or self.allow):
            return None
        folded = fold(text)
        if self.deny.find(folded):
            return Ruling("deny", is_ad=True)
        if known := self.copies.find(text, folded):
            if known.label.is_ad or known.folded == folded:
                return Ruling("labels", known.label.is_ad)
            if contacts(folded) <= contacts(known.folded):  # a new one changes what the words mean
                return Ruling("labels", False, added_to(known, text))
        rest = self.allow.removed_from(text, folded)
        return None if rest is None else Ruling("allow", False, rest)
