"""Wires a llama.cpp model to the prompt builder, the scheduler and the step loop."""

import logging

from gateway.chat.prompt import PromptBuilder
from gateway.chat.template import ChatTemplate
from gateway.config import DEFAULT_CONTEXT, ModelEntry
from gateway.engines.adapter import Adapter, ModelDetails, Occupancy
from gateway.engines.cores import usable_cores
from gateway.engines.llamacpp.context import LlamaContext
from gateway.engines.llamacpp.devices import backend_order, choose_devices, registered_devices
from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.vocabulary import LlamaVocabulary
from gateway.engines.step_loop import Generation, StepLoop
from gateway.errors import GatewayError
from gateway.generation import ChatRequest, Event
from gateway.progress import Report
from gateway.scheduling.pool import KvPool
from gateway.scheduling.scheduler import Limits, Scheduler
from gateway.weights.prepare import is_prepared, prepare_gguf

MAX_SLOTS = 256  # LLAMA_MAX_SEQ

logger = logging.getLogger(__name__)


class LlamaCppAdapter(Adapter[ChatRequest, Generation]):
    @classmethod
    def backends(cls) -> list[str]:
        return backend_order(registered_devices())

    @classmethod
    def pull(cls, entry: ModelEntry, report: Report) -> None:
        prepare_gguf(entry, report, update=True)

    @classmethod
    def is_pulled(cls, entry: ModelEntry) -> bool:
        return is_prepared(entry)

    def __init__(self, entry: ModelEntry, backend: str, report: Report) -> None:
        self._devices = choose_devices(
            registered_devices(), "cpu" if entry.gpu_layers == 0 else backend
        )
        if not self._devices:
            raise GatewayError(f"llama.cpp finds no {backend} device")
        path = prepare_gguf(entry, report)
        self._model = model = LlamaModel(path, self._devices, entry.gpu_layers, report)
        template = model.metadata("tokenizer.chat_template")
        if not template:
            raise GatewayError(f"{path} has no chat template. Use the model's instruct version")
        vocabulary = LlamaVocabulary(model)

        self._length = length = _context_length(entry, model.trained_context)
        cells = entry.kv_tokens or 2 * length
        # Spare slots hold finished conversations, but each costs a recurrent model a whole state.
        slots = min(4 * entry.parallel, MAX_SLOTS) if model.rewindable else entry.parallel
        if model.offloaded_layers:
            limits = Limits(entry.parallel, prefill_alone=512, prefill_beside_streams=512)
        else:
            limits = Limits(entry.parallel, prefill_alone=256, prefill_beside_streams=64)
        self._context = LlamaContext(
            model,
            cells=cells,
            slots=slots,
            batch_tokens=limits.prefill_alone + entry.parallel,
            threads=entry.threads or usable_cores(),
        )
        pool = KvPool(cells, slots, rewindable=model.rewindable)
        self._loop = StepLoop(self._context, vocabulary, Scheduler(pool, limits), length)
        self._prompts = PromptBuilder(
            ChatTemplate(template, vocabulary.special_tokens), vocabulary, length
        )

    def backend(self) -> str:
        return self._devices[0].backend

    def details(self) -> ModelDetails:
        return ModelDetails(
            device=", ".join(device.description for device in self._devices),
            offloaded_layers=self._model.offloaded_layers,
            context=self._length,
        )

    def prepare(self, request: ChatRequest) -> Generation:
        return self._loop.prepare(request, self._prompts.build(request))

    def submit(self, job: Generation) -> None:
        self._loop.submit(job)

    def step(self) -> list[Event]:
        return self._loop.step()

    def cancel(self, request_id: str) -> None:
        self._loop.cancel(request_id)

    def occupancy(self) -> Occupancy:
        return self._loop.occupancy()

    def close(self) -> None:
        self._context.close()
        self._model.close()


def _context_length(entry: ModelEntry, trained: int) -> int:
    if entry.context is None:
        return min(DEFAULT_CONTEXT, trained, entry.kv_tokens or DEFAULT_CONTEXT)
    if entry.context > trained:
        logger.warning(
            "%s: context is %d, but the model was trained on %d tokens and degrades past them",
            *(entry.id, entry.context, trained),
        )
    return entry.context
