"""A request that is ready for the step loop."""

from collections.abc import Callable
from dataclasses import dataclass, field

from gateway.neutral.events import Finished
from gateway.runtime.choices.choice import Choice


@dataclass(slots=True)
class Generation:
    request_id: str
    prompt_tokens: int
    choices: list[Choice]
    ignored: list[str] = field(default_factory=list)
    """What the request asked for and does not get, as field paths."""
    images: list[object] = field(default_factory=list)
    """Kept alive here for as long as a sequence may have to compute them."""
    next_history: Callable[[str], list[int]] | None = None
    """Maps the answer's text to the tokens that the next turn's prompt will start with."""

    @property
    def has_begun(self) -> bool:
        return any(choice.sequence.cached_tokens is not None for choice in self.choices)

    def totals(self) -> Finished:
        first_of_each_prompt = self.choices[:: self.choices[0].request.choices]
        return Finished(
            self.request_id,
            prompt_tokens=self.prompt_tokens,
            completion_tokens=sum(choice.generated for choice in self.choices),
            cached_tokens=sum(each.sequence.cached_tokens or 0 for each in first_of_each_prompt),
            reasoning_tokens=sum(choice.answer.reasoning_tokens for choice in self.choices),
            accepted_draft_tokens=sum(choice.accepted for choice in self.choices),
            rejected_draft_tokens=sum(choice.rejected for choice in self.choices),
        )
