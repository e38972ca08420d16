"""Wires a model that generates to the prompt builder, the scheduler and the step loop."""

from concurrent.futures import Future, ThreadPoolExecutor

from gateway.chat.prompt import PromptBuilder
from gateway.chat.template import ChatTemplate
from gateway.config import ModelEntry
from gateway.engines.llamacpp.calibration import affordable_states, step_costs
from gateway.engines.llamacpp.context import LlamaContext
from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.vision import Vision
from gateway.engines.llamacpp.vocabulary import LlamaVocabulary
from gateway.engines.preparation import Generation, Preparer
from gateway.engines.step_loop import StepLoop
from gateway.errors import GatewayError
from gateway.generation import ChatRequest
from gateway.sampling.constraint import GrammarCompiler
from gateway.scheduling.pool import KvPool
from gateway.scheduling.scheduler import Limits, Scheduler

MAX_SLOTS = 256  # LLAMA_MAX_SEQ
MOST_DRAFTED = 31


class Generator:
    def __init__(
        self,
        entry: ModelEntry,
        model: LlamaModel,
        vocabulary: LlamaVocabulary,
        vision: Vision | None,
        *,
        length: int,
        threads: int,
    ) -> None:
        template = model.metadata("tokenizer.chat_template")
        if not template:
            raise GatewayError(
                f"{model.path} has no chat template. Use the model's instruct version"
            )
        self._prompts = PromptBuilder(
            ChatTemplate(template, vocabulary.special_tokens), vocabulary, length
        )
        self._vision = vision
        self._vision_thread = ThreadPoolExecutor(1, "vision")

        cells = entry.kv_tokens or 2 * length
        # Spare slots hold finished conversations, but each costs a recurrent model a whole state.
        slots = min(entry.parallel * (4 if model.rewindable else 2), MAX_SLOTS)
        alone, beside = (512, 512) if model.offloaded_layers else (256, 64)
        drafted = MOST_DRAFTED if model.rewindable else 0
        limits = Limits(entry.parallel, alone, beside, drafted, sharing=entry.prefix_cache)
        self._context = context = LlamaContext(
            model,
            cells=cells,
            slots=slots,
            batch_tokens=alone + entry.parallel + drafted,
            outputs=entry.parallel + MOST_DRAFTED,
            threads=threads,
            kv_type=entry.kv_type,
            images=vision.encoded if vision else None,
        )
        states = affordable_states(context) if model.saves_states and entry.prefix_cache else 0
        pool = KvPool(cells, slots, rewindable=model.rewindable, states=states)
        self.loop = StepLoop(context, Scheduler(pool, limits))
        self._preparer = Preparer(
            vocabulary,
            GrammarCompiler(vocabulary.grammar_tokenizer),
            length,
            draft_costs=step_costs(context) if drafted and entry.drafts else None,
            skips_forced=entry.forced_tokens,
        )

    @property
    def capabilities(self) -> tuple[str, ...]:
        dialect = self._prompts.dialect
        has = {
            "chat": True,
            "schemas": True,
            "tools": dialect.tool_format,
            "reasoning": dialect.thinks,
            "vision": self._vision,
        }
        return tuple(name for name, present in has.items() if present)

    def prepare(self, request: ChatRequest) -> Generation | Future[Generation]:
        if self._vision and request.images:
            return self._vision_thread.submit(self._prepare_with_images, self._vision, request)
        return self._preparer.prepare(request, self._prompts.build(request))

    def close(self) -> None:
        self._vision_thread.shutdown(cancel_futures=True)
        self._context.close()
        if self._vision:
            self._vision.close()

    def _prepare_with_images(self, vision: Vision, request: ChatRequest) -> Generation:
        images = [vision.read(image) for image in request.images]
        prompt = self._prompts.build(request, [image.tokens for image in images])
        generation = self._preparer.prepare(request, prompt)
        generation.images += map(vision.encode, images)  # last, when nothing can refuse it
        return generation
