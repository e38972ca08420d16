"""The llama.cpp engine as a session sees it."""

import logging
from concurrent.futures import Future
from contextlib import closing
from typing import cast

from gateway.chat.length import check_characters
from gateway.chat.prompt import PromptBuilder
from gateway.chat.raw_text import check_ids, encoded, spelled
from gateway.chat.truncation import Truncation
from gateway.config.cache import CacheLimits
from gateway.config.entry import ModelEntry
from gateway.decoding.generation import Generation
from gateway.engines.adapter import Adapter, ModelDetails, Occupancy
from gateway.engines.cores import usable_cores
from gateway.engines.llamacpp.description import Description
from gateway.engines.llamacpp.devices import (
    backend_order,
    choose_devices,
    register_rpc_server,
    registered_devices,
)
from gateway.engines.llamacpp.draft_model import draft_memory, load_draft
from gateway.engines.llamacpp.embedder import Embedder, EmbeddingJob
from gateway.engines.llamacpp.generator import Generator
from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.vision import Vision
from gateway.engines.llamacpp.vocabulary import LlamaVocabulary
from gateway.errors import GatewayError
from gateway.neutral.events import Detokenized, Ending, Event, Tokenized
from gateway.neutral.requests import (
    ChatRequest,
    DetokenizeRequest,
    EmbedRequest,
    Image,
    Request,
    TextRequest,
    TokenizeRequest,
)
from gateway.progress import Report
from gateway.weights.prepare import is_prepared, prepare_gguf

logger = logging.getLogger(__name__)

Job = Generation | EmbeddingJob


class LlamaCppAdapter(Adapter[Request, Job]):
    @classmethod
    def backends(cls) -> list[str]:
        return backend_order(registered_devices())

    @classmethod
    def pull(cls, entry: ModelEntry, report: Report) -> None:
        for each in filter(None, [entry, entry.projector, entry.draft]):
            prepare_gguf(each, report, update=True)

    @classmethod
    def is_pulled(cls, entry: ModelEntry) -> bool:
        return all(map(is_prepared, filter(None, [entry, entry.projector, entry.draft])))

    @classmethod
    def describe(cls, entry: ModelEntry, report: Report) -> ModelDetails:
        path = prepare_gguf(entry, report)
        projector = prepare_gguf(entry.projector, report).stat().st_size if entry.projector else 0
        with closing(LlamaModel(path, [], 0, lambda _: None, header_only=True)) as model:
            described = Description(entry, model)
            memory = described.memory + draft_memory(described, report)
            return ModelDetails(
                context=described.context,
                capabilities=described.capabilities,
                memory=memory + 2 * projector,  # its weights, and about as much to run
            )

    def __init__(self, entry: ModelEntry, backend: str, report: Report) -> None:
        backend = "cpu" if entry.gpu_layers == 0 else backend
        for address in entry.rpc_servers if backend == "rpc" else []:
            register_rpc_server(address)
        self._devices = choose_devices(registered_devices(), backend)
        if not self._devices:
            raise GatewayError(f"llama.cpp finds no {backend} device")
        model = LlamaModel(prepare_gguf(entry, report), self._devices, entry.gpu_layers, report)
        self._described = described = Description(entry, model)
        if described.context > model.trained_context:
            logger.warning(
                "%s: context is %d, but the model was trained on %d tokens and degrades past them",
                entry.id,
                entry.context,
                model.trained_context,
            )
        self._details = ModelDetails(
            device=", ".join(device.description for device in self._devices),
            offloaded_layers=model.offloaded_layers,
            context=described.context,
            capabilities=described.capabilities,
            caches_prefixes=described.caches_prefixes,
        )
        self._vocabulary = vocabulary = LlamaVocabulary(model)
        self._prompts = vision = None
        self._vision: Vision | None = None
        self._runner: Generator | Embedder
        threads = entry.threads or usable_cores()
        draft = load_draft(described, self._devices[0], threads, report)
        if described.pooling:
            self._runner = Embedder(described, vocabulary, threads)
            return
        if template := model.chat_template():
            self._prompts = PromptBuilder(template, vocabulary, described.context)
        if projector := entry.projector:
            path, device = prepare_gguf(projector, report), self._devices[0]
            vision = Vision(path, model, device, threads=threads, max_tokens=entry.image_max_tokens)
        self._runner = Generator(
            described, vocabulary, self._prompts, vision, draft, threads, self.backend()
        )
        self._vision = vision

    def backend(self) -> str:
        return self._devices[0].backend

    def details(self) -> ModelDetails:
        return self._details

    def prepare(self, request: Request) -> Job | Future[Job] | Ending:
        if isinstance(request, ChatRequest) and request.truncation == "auto":
            request = self._truncated(request)
        match request, self._runner:
            case ChatRequest() | TextRequest() as asked, Generator() as generator:
                # A future is only read, but its type is invariant.
                return cast(Job | Future[Job], generator.prepare(asked))
            case EmbedRequest() as asked, Embedder() as embedder:
                return embedder.prepare(asked)
            case TokenizeRequest() as asked, _:
                tokens = self._tokenize(asked)
                spellings = [spelled([token], self._vocabulary) for token in tokens]
                return Tokenized(asked.id, tokens, spellings)
            case DetokenizeRequest(token_lists=lists, param=param), _:
                for tokens in lists:
                    check_ids(tokens, self._vocabulary, param)
                return Detokenized(request.id, [spelled(each, self._vocabulary) for each in lists])
        raise TypeError(f"a {type(request).__name__} is outside this model's capabilities")

    def submit(self, job: Job) -> None:
        match job, self._runner:
            case Generation() as generation, Generator() as generator:
                generator.submit(generation)
            case EmbeddingJob() as inputs, Embedder() as embedder:
                embedder.submit(inputs)
            case _:
                raise TypeError(f"this model did not prepare a {type(job).__name__}")

    def count_prompt_tokens(self, job: Job) -> int:
        return job.prompt_tokens

    def count_truncated_messages(self, job: Job) -> int:
        request = job.choices[0].request if isinstance(job, Generation) else None
        return request.truncated_messages if isinstance(request, ChatRequest) else 0

    def step(self) -> list[Event]:
        return self._runner.step()

    def cancel(self, request_id: str) -> None:
        self._runner.cancel(request_id)

    def work_while_idle(self) -> float | None:
        return self._runner.idle() if isinstance(self._runner, Generator) else None

    def set_cache_limits(self, limits: CacheLimits) -> None:
        if isinstance(self._runner, Generator):
            self._runner.set_cache_limits(limits)

    def occupancy(self) -> Occupancy:
        return self._runner.occupancy()

    def close(self) -> None:
        self._runner.close()
        self._described.model.close()

    def _truncated(self, request: ChatRequest) -> ChatRequest:
        def image_tokens(image: Image) -> list[int]:
            assert self._vision
            return self._vision.measure(image, request.namespace).tokens

        assert self._prompts
        return Truncation(request, self._prompts, image_tokens).fitted()

    def _tokenize(self, request: TokenizeRequest) -> list[int]:
        source, vocabulary = request.source, self._vocabulary
        if not isinstance(source, str):
            assert self._prompts
            return self._prompts.render(source, []).tokens
        check_characters(len(source), self._described.context, "prompt")
        if request.framed:
            return encoded(source, vocabulary, whole=bool(self._described.pooling))
        return vocabulary.encode(vocabulary.normalise(source))
