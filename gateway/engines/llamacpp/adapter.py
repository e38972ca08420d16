"""The llama.cpp engine as a session sees it."""

import logging
from concurrent.futures import Future

from gateway.config import DEFAULT_CONTEXT, ModelEntry
from gateway.engines.adapter import Adapter, ModelDetails, Occupancy
from gateway.engines.cores import usable_cores
from gateway.engines.llamacpp.devices import backend_order, choose_devices, registered_devices
from gateway.engines.llamacpp.generator import Generator
from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.vision import Vision
from gateway.engines.llamacpp.vocabulary import LlamaVocabulary
from gateway.engines.preparation import Generation
from gateway.errors import GatewayError
from gateway.generation import ChatRequest, Event
from gateway.progress import Report
from gateway.weights.prepare import is_prepared, prepare_gguf

logger = logging.getLogger(__name__)


class LlamaCppAdapter(Adapter[ChatRequest, Generation]):
    @classmethod
    def backends(cls) -> list[str]:
        return backend_order(registered_devices())

    @classmethod
    def pull(cls, entry: ModelEntry, report: Report) -> None:
        for each in filter(None, [entry, entry.projector]):
            prepare_gguf(each, report, update=True)

    @classmethod
    def is_pulled(cls, entry: ModelEntry) -> bool:
        return all(map(is_prepared, filter(None, [entry, entry.projector])))

    def __init__(self, entry: ModelEntry, backend: str, report: Report) -> None:
        self._devices = choose_devices(
            registered_devices(), "cpu" if entry.gpu_layers == 0 else backend
        )
        if not self._devices:
            raise GatewayError(f"llama.cpp finds no {backend} device")
        path = prepare_gguf(entry, report)
        self._model = model = LlamaModel(path, self._devices, entry.gpu_layers, report)
        self._length = _context_length(entry, model.trained_context)
        threads = entry.threads or usable_cores()
        vision = None
        if projector := entry.projector:
            path, device = prepare_gguf(projector, report), self._devices[0]
            vision = Vision(path, model, device, threads=threads, max_tokens=entry.image_max_tokens)
        self._generator = Generator(
            entry, model, LlamaVocabulary(model), vision, length=self._length, threads=threads
        )
        self._loop = self._generator.loop

    def backend(self) -> str:
        return self._devices[0].backend

    def details(self) -> ModelDetails:
        return ModelDetails(
            device=", ".join(device.description for device in self._devices),
            offloaded_layers=self._model.offloaded_layers,
            context=self._length,
            capabilities=self._generator.capabilities,
        )

    def prepare(self, request: ChatRequest) -> Generation | Future[Generation]:
        return self._generator.prepare(request)

    def submit(self, job: Generation) -> None:
        self._loop.submit(job)

    def step(self) -> list[Event]:
        return self._loop.step()

    def cancel(self, request_id: str) -> None:
        self._loop.cancel(request_id)

    def occupancy(self) -> Occupancy:
        return self._loop.occupancy()

    def close(self) -> None:
        self._generator.close()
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
