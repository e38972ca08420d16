"""From a request and its prompt to a generation. Any thread may run this."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from gateway.chat.output.answer import Answer
from gateway.chat.output.grammar import answer_grammar
from gateway.chat.output.shape import AnswerShape
from gateway.chat.prompt.builder import Prompt
from gateway.chat.prompt.raw_text import (
    InfillTokens,
    check_ids,
    infill_prompts,
    read_texts,
    spelled,
)
from gateway.chat.vocabulary import Vocabulary
from gateway.neutral.caller import person
from gateway.neutral.events import Logprob, TokenLogprobs
from gateway.neutral.requests import ChatRequest, GenerationRequest, Text, TextRequest
from gateway.runtime.choices.choice import Choice, TextChoice
from gateway.runtime.choices.generation import Generation
from gateway.runtime.drafts.ngrams import Drafter, as_characters
from gateway.runtime.sequence import Origin, Sequence
from gateway.sampling.constraint import Constraint, GrammarCompiler
from gateway.sampling.sampler import Sampler

Kind = TypeVar("Kind", bound=Choice)


@dataclass(frozen=True)
class GenerationBuilder:
    vocabulary: Vocabulary
    grammars: GrammarCompiler
    context: int
    drafts: bool
    skips_forced: bool
    infill: InfillTokens | None = None

    def for_chat(self, request: ChatRequest, prompt: Prompt) -> Generation:
        checkpoints = self._turn_starts(prompt.tokens)
        constraint, relaxed = self._constraint(request, prompt.shape)
        choices = list(self._choices(Choice, request, prompt, checkpoints, constraint))
        return Generation(request.id, len(prompt.tokens), choices, [*prompt.ignored, *relaxed])

    def for_text(self, request: TextRequest) -> Generation:
        vocabulary, most = self.vocabulary, self.context - (request.max_tokens != 0)
        texts = request.prompts
        if request.suffix:
            assert self.infill
            texts = infill_prompts(request, self.infill, vocabulary, self.context)
        prompts = read_texts(texts, "prompt", vocabulary, self.context, most)
        scored = request.echo and request.top_logprobs is not None
        shape = AnswerShape(answer_format=request.answer_format)
        constraint, relaxed = self._constraint(request, shape)
        choices: list[Choice] = []
        for text, tokens in zip(request.prompts, prompts, strict=True):
            prompt, ends = Prompt(tokens, shape), [len(tokens) - 1]
            echo = self._echo(text, scored=scored) if request.echo else ""
            for choice in self._choices(
                TextChoice, request, prompt, ends, constraint, first=len(choices), scored=scored
            ):
                choices.append(choice)
                choice.echo = echo
                if scored:
                    added = isinstance(text, str) and bool(vocabulary.opening)
                    first = Logprob(b"" if added else vocabulary.spelling(tokens[0]), None)
                    choice.logprobs = [TokenLogprobs(first, [])]
                    choice.unscored = tokens[1:]
        return Generation(request.id, sum(map(len, prompts)), choices, relaxed)

    def _constraint(
        self, request: GenerationRequest, shape: AnswerShape
    ) -> tuple[Constraint | None, list[str]]:
        """Compile the answer's grammar, and list the schema keywords that it does not enforce."""
        grammar = answer_grammar(shape, self.grammars.check)
        param = request.answer_format.param if request.answer_format else "tools"
        constraint = self.grammars.compile(grammar.lark, param) if grammar.lark else None
        return constraint, grammar.ignored

    def _echo(self, text: Text, *, scored: bool) -> str:
        if not isinstance(text, str):
            return spelled(text, self.vocabulary)
        # The offsets of scored tokens count in the text as the tokenizer reads it.
        return self.vocabulary.normalise(text) if scored else text

    def _choices(
        self,
        kind: type[Kind],
        request: GenerationRequest,
        prompt: Prompt,
        checkpoints: list[int],
        constraint: Constraint | None,
        *,
        first: int = 0,
        scored: bool = False,
    ) -> Iterator[Kind]:
        vocabulary, tokens = self.vocabulary, prompt.tokens
        check_ids(list(request.logit_bias), vocabulary, "logit_bias")
        check_ids(list(request.stop_tokens), vocabulary, "stop_token_ids")
        room = self.context - len(tokens)
        seed = secrets.randbits(64) if request.seed is None else request.seed
        predicted = vocabulary.encode(request.prediction[: 8 * room], continuing=True)
        context, prediction = as_characters(tokens), as_characters(predicted)
        last_message = range(*[0, 0, *sorted(set(checkpoints))][-2:])
        origin = Origin(
            request.conversation, request.received, person(request.end_user), last_message
        )
        for index in range(request.choices):
            sampler = Sampler(
                request.sampling,
                seed=seed,
                choice=index,
                prompt=tokens,
                penalty_window=request.penalty_window,
                logit_bias=request.logit_bias,
                banned=vocabulary.end_tokens if request.ignore_eos else (),
                constraint=constraint.copy() if constraint else None,
            )
            sequence = Sequence(
                list(tokens),
                owner=request.owner,
                namespace=request.namespace + prompt.boundaries.salt,
                origin=origin,
                boundaries=prompt.boundaries if request.end_user else None,
                checkpoints=set(checkpoints),
                unscored=0 if scored else None,
            )
            yield kind(
                request=request,
                index=first + index,
                sequence=sequence,
                sampler=sampler,
                answer=Answer(prompt.shape, request.stop),
                vocabulary=vocabulary,
                max_tokens=room if request.max_tokens is None else min(request.max_tokens, room),
                drafter=Drafter(context, prediction) if self.drafts else None,
                skips_forced=self.skips_forced,
            )

    def _turn_starts(self, tokens: list[int]) -> list[int]:
        """Return where another conversation, an edited last message and the next turn diverge.

        A prompt's last control token is the one that opens a turn.
        """
        opener = next((t for t in reversed(tokens) if t in self.vocabulary.control_tokens), None)
        starts = [index for index, token in enumerate(tokens) if token == opener and index]
        return starts[:1] + starts[-2:]
