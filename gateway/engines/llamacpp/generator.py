"""Wires a model that generates to the prompt builder, the scheduler and the step loop."""

from concurrent.futures import Future, ThreadPoolExecutor

from gateway.chat.prompt import PromptBuilder
from gateway.decoding.generation import Generation
from gateway.decoding.loop import StepLoop
from gateway.decoding.preparation import GenerationBuilder
from gateway.engines.adapter import Occupancy
from gateway.engines.llamacpp.calibration import SIZES, affordable_states, step_costs
from gateway.engines.llamacpp.context import LlamaContext
from gateway.engines.llamacpp.description import Description
from gateway.engines.llamacpp.vision import Vision
from gateway.engines.llamacpp.vocabulary import LlamaVocabulary
from gateway.neutral.events import Event
from gateway.neutral.requests import ChatRequest, TextRequest
from gateway.sampling.constraint import GrammarCompiler
from gateway.scheduling.pool import KvPool
from gateway.scheduling.scheduler import Scheduler


class Generator:
    def __init__(
        self,
        described: Description,
        vocabulary: LlamaVocabulary,
        prompts: PromptBuilder | None,
        vision: Vision | None,
        threads: int,
    ) -> None:
        entry, model, limits = described.entry, described.model, described.limits
        self._prompts, self._vision = prompts, vision
        self._vision_thread = ThreadPoolExecutor(1, "vision")
        self._context = context = LlamaContext(
            model,
            cells=described.cells,
            slots=described.slots,
            batch_tokens=limits.prefill_alone + limits.parallel + limits.drafted,
            outputs=max(limits.parallel + limits.drafted + limits.scored, *SIZES),
            threads=threads,
            kv_type=entry.kv_type,
            images=vision.encoded if vision else None,
        )
        states = affordable_states(context) if model.saves_states and entry.prefix_cache else 0
        pool = KvPool(described.cells, described.slots, rewindable=model.rewindable, states=states)
        self._scheduler = Scheduler(pool, limits)
        self._loop = StepLoop(context, self._scheduler)
        self._builder = GenerationBuilder(
            vocabulary,
            GrammarCompiler(vocabulary.grammar_tokenizer),
            described.context,
            draft_costs=step_costs(context) if limits.drafted and entry.drafts else None,
            skips_forced=entry.forced_tokens,
        )

    def prepare(self, request: ChatRequest | TextRequest) -> Generation | Future[Generation]:
        if isinstance(request, TextRequest):
            return self._builder.for_text(request)
        if request.images:
            return self._vision_thread.submit(self._prepare_chat, request)
        return self._prepare_chat(request)

    def submit(self, generation: Generation) -> None:
        self._loop.submit(generation)

    def step(self) -> list[Event]:
        return self._loop.step()

    def cancel(self, request_id: str) -> None:
        self._loop.cancel(request_id)

    def occupancy(self) -> Occupancy:
        pool = self._scheduler.pool
        return Occupancy(
            running=len(self._scheduler.running),
            waiting=len(self._scheduler.waiting),
            kv_in_use=pool.pinned,
            kv_cached=pool.used - pool.pinned,
            kv_capacity=pool.capacity,
        )

    def close(self) -> None:
        self._vision_thread.shutdown(cancel_futures=True)
        self._context.close()
        if self._vision:
            self._vision.close()

    def _prepare_chat(self, request: ChatRequest) -> Generation:
        assert self._prompts
        if not (vision := self._vision):
            return self._builder.for_chat(request, self._prompts.build(request))
        images = [vision.read(image) for image in request.images]
        prompt = self._prompts.build(request, [image.tokens for image in images])
        generation = self._builder.for_chat(request, prompt)
        generation.images += map(vision.encode, images)  # last, when nothing can refuse it
        return generation
