"""Says which words of a text the `deny` list matches, since no label can overrule them."""

import asyncio
from functools import lru_cache

from gateway.config.settings import Moderation
from gateway.engines.classifier.learning.phrase_list import PhraseList, fold
from gateway.storage.records import Document


async def with_denials(rows: list[Document], policy: Moderation | None) -> list[Document]:
    """Give each row a `denied_by`: the first match in its `text`, or None."""
    deny = tuple(policy.deny) if policy else ()

    def explain() -> list[Document]:
        phrases = _compiled(deny)
        return [row | {"denied_by": _first_match(phrases, row["text"])} for row in rows]

    return await asyncio.to_thread(explain)


@lru_cache(maxsize=1)
def _compiled(entries: tuple[str, ...]) -> PhraseList:
    return PhraseList(list(entries))


def _first_match(phrases: PhraseList, text: str) -> str | None:
    if not phrases:
        return None
    folded = fold(text)
    return next((folded[span.start : span.stop] for span in phrases.find(folded)), None)
