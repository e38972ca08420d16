"""Wires a model that generates to the prompt builder, the scheduler and the step loop."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from msgspec.structs import replace

from gateway.chat.images import INVALID_IMAGE
from gateway.chat.prompt.attachments import newest_attachments, with_notes
from gateway.chat.prompt.builder import PromptBuilder
from gateway.chat.prompt.next_turn import before_question, next_turn
from gateway.chat.truncation.fitting import Truncation
from gateway.config.cache import CacheLimits
from gateway.engines.adapter import Occupancy
from gateway.engines.llamacpp.context import ContextSize, LlamaContext
from gateway.engines.llamacpp.description import Description
from gateway.engines.llamacpp.draft_model import DraftModel
from gateway.engines.llamacpp.loading.calibration import step_costs, with_attention
from gateway.engines.llamacpp.vision.encoder import PendingImage, Vision
from gateway.engines.llamacpp.vocabulary import LlamaVocabulary
from gateway.errors import GatewayError
from gateway.fairness.executor import FairExecutor, Slices
from gateway.neutral.events import Event
from gateway.neutral.requests import ChatRequest, Image, TextRequest
from gateway.runtime.choices.builder import GenerationBuilder
from gateway.runtime.choices.generation import Generation
from gateway.runtime.drafts.speculator import Speculator
from gateway.runtime.kv.cache import KvCache
from gateway.runtime.kv.stores import Cacheable, stores_for
from gateway.runtime.loop import StepLoop
from gateway.runtime.scheduling.limits import StepLimits
from gateway.runtime.scheduling.scheduler import Scheduler
from gateway.sampling.constraint import GrammarCompiler


class Generator:
    def __init__(
        self,
        described: Description,
        context: LlamaContext,
        size: ContextSize,
        limits: StepLimits,
        vocabulary: LlamaVocabulary,
        prompts: PromptBuilder | None,
        vision: Vision | None,
        draft: DraftModel | None,
        cacheable: Cacheable | None,
    ) -> None:
        entry = described.entry
        self._context, self._prompts, self._vision = context, prompts, vision
        # Two, so that one user's huge picture never has to be waited for.
        self._image_threads = FairExecutor("vision", threads=2, most_threads=(2, 1))
        drafts = entry.drafts and limits.max_draft_tokens > 0
        costs = None
        if drafts:
            measured = step_costs(context, limits.max_num_seqs + limits.max_draft_tokens)
            costs = with_attention(measured, described.model)
        speculator = Speculator(limits, costs, draft.drafter(costs) if draft and costs else None)
        self._prefills_ahead = entry.prefill_ahead and described.caches_prefixes
        self._cacheable = cacheable
        recurrent = described.model.is_recurrent
        self._cache = KvCache(
            context, size.cells, size.slots, recurrent=recurrent, sharing=entry.prefix_cache
        )
        self._scheduler = Scheduler(self._cache, limits)
        self._loop = StepLoop(context, self._cache, self._scheduler, speculator)
        if prompts:
            vocabulary = vocabulary.showing(prompts.dialect.markers)
        self._builder = GenerationBuilder(
            vocabulary,
            GrammarCompiler(vocabulary.grammar_tokenizer),
            described.context,
            drafts=drafts,
            skips_forced=entry.forced_tokens,
            infill=described.model.infill_tokens,
        )

    def prepare(self, request: ChatRequest | TextRequest) -> Generation | Future[Generation]:
        if isinstance(request, TextRequest):
            return self._builder.for_text(request)
        generation, fitted, images = self._prepare_chat(request)
        if not images:
            return generation
        slices = self._encode(generation, fitted, images)
        return self._image_threads.submit_slices(request.owner, slices)

    def image_tokens(self, request: ChatRequest, image: Image) -> list[int]:
        assert self._vision
        return self._vision.measure(image, request.namespace).tokens

    def submit(self, generation: Generation) -> None:
        self._loop.submit(generation)

    def step(self) -> list[Event]:
        return self._loop.step()

    def cancel(self, request_id: str) -> None:
        self._loop.cancel(request_id)

    def idle(self) -> float | None:
        return self._loop.idle()

    def set_cache_limits(self, limits: CacheLimits) -> None:
        if self._cacheable:
            self._cache.stores = stores_for(limits, self._cacheable, self._cache.stores)

    def forget(self, people: set[str]) -> None:
        self._loop.forget(people)

    def occupancy(self) -> Occupancy:
        cache = self._cache
        used = {store.is_persistent: store.tier.used for store in cache.stores}
        return Occupancy(
            running=self._loop.running,
            waiting=self._scheduler.waiting,
            kv_in_use=cache.in_use,
            kv_cached=cache.cached,
            kv_capacity=cache.capacity,
            cache_memory=used.get(False, 0),
            cache_disk=used.get(True, 0),
        )

    def close(self) -> None:
        self._image_threads.close()
        self._loop.close()

    def _prepare_chat(
        self, whole: ChatRequest
    ) -> tuple[Generation, ChatRequest, list[PendingImage]]:
        """Return the generation, the request after truncation, and the images still to encode."""
        assert self._prompts
        request, vision = self._fitted(whole), self._vision
        images = (
            [vision.measure(each, request.namespace) for each in request.images] if vision else []
        )
        tokens = [image.tokens for image in images]
        generation = self._builder.for_chat(request, self._prompts.build(request, tokens))
        if self._prefills_ahead and request.choices == 1:
            # The next cut depends on all the messages, and on images, which are not kept.
            basis = replace(request, truncation="disabled") if whole.images else whole
            generation.next_history = partial(self._history, next_turn(basis), tokens)
        return generation, request, images

    def _fitted(self, request: ChatRequest) -> ChatRequest:
        assert self._prompts
        if request.truncation != "auto":
            return request
        return Truncation(request, self._prompts, partial(self.image_tokens, request)).fitted()

    def _history(
        self, after: Callable[[str], ChatRequest], images: list[list[int]], answer: str
    ) -> list[int]:
        assert self._prompts
        request = replace(self._fitted(after(answer)), end_user="")  # it needs no boundaries
        tokens = self._prompts.build(request, images).tokens
        return before_question(tokens, self._builder.vocabulary)

    def _encode(
        self, generation: Generation, request: ChatRequest, images: list[PendingImage]
    ) -> Slices[Generation]:
        """Encode the images, which may reveal damage. A note replaces a damaged older image."""
        assert self._vision
        encoded: list[object] = []
        damaged = []
        for index, pending in enumerate(images):
            if index:
                yield
            try:
                encoded.append(self._vision.encode(pending))
            except GatewayError as error:
                is_newest = any(pending.image is each for each in newest_attachments(request))
                if is_newest or error.code != INVALID_IMAGE:
                    raise
                damaged.append(pending.image)
        if damaged:
            noted = replace(with_notes(request, damaged), truncation="disabled")
            generation, _, _ = self._prepare_chat(noted)
        generation.images = encoded
        return generation
