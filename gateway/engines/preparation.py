"""From a request and its prompt to sequences. Any thread may run this."""

import secrets
from dataclasses import dataclass, field

from gateway.chat.answer import Answer
from gateway.chat.grammar import answer_grammar
from gateway.chat.prompt import Prompt
from gateway.chat.vocabulary import Vocabulary
from gateway.engines.choice import Choice
from gateway.errors import GatewayError
from gateway.generation import ChatRequest
from gateway.sampling.constraint import GrammarCompiler
from gateway.sampling.sampler import Sampler
from gateway.scheduling.drafts import Drafter, StepCosts, as_characters
from gateway.scheduling.plan import Sequence


@dataclass(slots=True)
class Generation:
    """A request that is ready for the loop."""

    request_id: str
    prompt_tokens: int
    sequences: list[Sequence[Choice]]
    unfinished: int
    images: list[object] = field(default_factory=list)
    """Kept alive here for as long as a sequence may have to compute them."""


@dataclass(frozen=True)
class Preparer:
    vocabulary: Vocabulary
    grammars: GrammarCompiler
    context: int
    draft_costs: StepCosts | None
    skips_forced: bool

    def prepare(self, request: ChatRequest, prompt: Prompt) -> Generation:
        vocabulary, tokens = self.vocabulary, prompt.tokens
        check_ids(list(request.logit_bias), vocabulary, "logit_bias")
        grammar = answer_grammar(prompt.shape, self.grammars.check)
        param = request.answer_format.param if request.answer_format else "tools"
        constraint = self.grammars.compile(grammar, param) if grammar else None
        room = self.context - len(tokens)
        seed = secrets.randbits(64) if request.seed is None else request.seed
        predicted = vocabulary.encode(request.prediction[: 8 * room], continuing=True)
        sources = as_characters(tokens), as_characters(predicted)
        salt, marks = repr((request.caller, request.cache_salt)), self._turn_starts(tokens)
        sequences = []
        for index in range(request.choices):
            sampler = Sampler(
                request.sampling,
                seed=seed,
                choice=index,
                prompt=tokens,
                logit_bias=request.logit_bias,
                banned=vocabulary.end_tokens if request.ignore_eos else (),
                constraint=constraint.copy() if constraint else None,
            )
            choice = Choice(
                *(request, index, sampler, Answer(prompt.shape, request.stop), vocabulary),
                max_tokens=min(request.max_tokens or room, room),
                drafter=Drafter(*sources, self.draft_costs) if self.draft_costs else None,
                skips_forced=self.skips_forced,
            )
            sequences.append(Sequence(list(tokens), choice, request.caller, salt, set(marks)))
        return Generation(request.id, len(tokens), sequences, unfinished=len(sequences))

    def _turn_starts(self, tokens: list[int]) -> list[int]:
        """Where another conversation, an edited last message and the next turn will diverge.

        A prompt's last control token is the one that opens a turn.
        """
        opener = next((t for t in reversed(tokens) if t in self.vocabulary.control_tokens), None)
        starts = [index for index, token in enumerate(tokens) if token == opener and index]
        return starts[:1] + starts[-2:]


def check_ids(tokens: list[int], vocabulary: Vocabulary, param: str) -> None:
    if outside := [token for token in tokens if not 0 <= token < vocabulary.size]:
        message = f"{param} names token {outside[0]}, but ids run from 0 to {vocabulary.size - 1}."
        raise GatewayError(message, param=param, code="invalid_value")
