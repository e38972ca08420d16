"""The places in a prompt up to which different end users may share cached cells.

A hit anywhere else would confirm a guess at someone's message, one token at a time.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Boundaries:
    system: int = 0
    """The number of tokens before the conversation: the system prompt and the tools."""
    answers: tuple[range, ...] = ()
    """For each earlier answer, the tokens from the one that ends it to the next user's words."""
    salt: str = ""
    """Set where the system prompt runs on into a user's words, and so could hold a guess at them.

    Only prompts with the same salt share cells.
    """

    def shareable(self, agreed: int, ended: int = 0) -> int:
        """Return how much may be reused of another user's cells, which agree for `agreed` tokens.

        `ended` is the length of a cached sequence that agrees up to its end. The last token of its
        answer has no cell, nor has the token that ends the answer.
        """
        longest = min(agreed, self.system)
        for framing in self.answers:
            if agreed > framing.start:
                longest = max(longest, min(agreed, framing.stop))
            elif framing.start - 1 <= ended <= framing.start:
                longest = max(longest, ended)
        return longest
