"""The llama.cpp engine as a session sees it."""

import logging
import sys
from concurrent.futures import Future
from typing import cast

from msgspec import structs

from gateway.chat.length import check_characters
from gateway.chat.prompt.raw_text import check_ids, encoded, spelled
from gateway.config.cache import CacheLimits
from gateway.config.entry import ModelEntry
from gateway.engines.adapter import Adapter, ModelDetails, Occupancy
from gateway.engines.llamacpp.devices import (
    Device,
    Kind,
    backend_order,
    describe_build,
    devices_for,
    registered_devices,
)
from gateway.engines.llamacpp.generator import Generator
from gateway.engines.llamacpp.kernels.choice import machine_choice
from gateway.engines.llamacpp.loading.loader import load, plan_details
from gateway.engines.llamacpp.loading.planner import make_plan
from gateway.engines.llamacpp.loading.quantizer import quantize
from gateway.engines.llamacpp.loading.survey import Survey, survey
from gateway.engines.llamacpp.retrieval.embedder import Embedder
from gateway.engines.llamacpp.retrieval.jobs import Embedding, PoolingJob, Ranking
from gateway.engines.memory import Memory
from gateway.neutral.events import Detokenized, Ending, Event, Tokenized
from gateway.neutral.requests import (
    ChatRequest,
    DetokenizeRequest,
    EmbedRequest,
    Request,
    RerankRequest,
    TextRequest,
    TokenizeRequest,
)
from gateway.progress import Report
from gateway.runtime.choices.generation import Generation
from gateway.weights.prepare import is_prepared, prepare_files, sources_of

logger = logging.getLogger(__name__)

Job = Generation | PoolingJob


class LlamaCppAdapter(Adapter[Request, Job]):
    @classmethod
    def backends(cls) -> list[str]:
        return backend_order(registered_devices())

    @classmethod
    def pull(cls, entry: ModelEntry, report: Report) -> None:
        prepare_files(entry, report, quantize, update=True)

    @classmethod
    def is_pulled(cls, entry: ModelEntry) -> bool:
        return is_prepared(entry)

    @classmethod
    def weight_sources(cls, entry: ModelEntry) -> list[ModelEntry]:
        return list(sources_of(entry.model_copy(update={"drafts": True})))

    @classmethod
    def describe(cls, entry: ModelEntry, report: Report) -> ModelDetails:
        cpu = devices_for(entry, "cpu")[0]
        surveyed = survey(entry, prepare_files(entry, report, quantize), cpu, offloaded=False)
        plan = make_plan(surveyed.footprint, surveyed.pools, [], Memory(sys.maxsize, sys.maxsize))
        return structs.replace(surveyed.details, memory=plan.memory)

    @classmethod
    def describe_on(cls, entry: ModelEntry, backend: str, report: Report) -> ModelDetails:
        return plan_details(entry, *_surveyed(entry, backend, report))

    @classmethod
    def describe_machine(cls) -> list[tuple[str, str]]:
        return [*describe_build(), ("CPU kernels", str(machine_choice()))]

    def __init__(self, entry: ModelEntry, backend: str, report: Report) -> None:
        surveyed, devices = _surveyed(entry, backend, report)
        loaded = load(entry, surveyed, devices, report)
        self._backend, self._details = devices[0].backend, loaded.details
        self._described, self._vocabulary = loaded.described, loaded.vocabulary
        self._prompts = loaded.prompts
        self._runner, self._resources = loaded.runner, loaded.resources
        if self._described.context > (trained := self._described.model.trained_context):
            logger.warning(
                "%s: context is %d, but the model was trained on %d tokens and degrades past them",
                entry.id,
                entry.context,
                trained,
            )

    def backend(self) -> str:
        return self._backend

    def details(self) -> ModelDetails:
        return self._details

    def prepare(self, request: Request) -> Job | Future[Job] | Ending:
        match request, self._runner:
            case ChatRequest() | TextRequest() as asked, Generator() as generator:
                # A future is only read, but its type is invariant.
                return cast(Job | Future[Job], generator.prepare(asked))
            case EmbedRequest() as asked, Embedder(task=Embedding() as embedding):
                return embedding.prepare(asked)
            case RerankRequest() as asked, Embedder(task=Ranking() as ranking):
                return ranking.prepare(asked)
            case TokenizeRequest() as asked, _:
                tokens = self._tokenize(asked)
                spellings = [spelled([t], self._vocabulary) if t >= 0 else "" for t in tokens]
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
            case PoolingJob() as inputs, Embedder() as embedder:
                embedder.submit(inputs)
            case _:
                raise TypeError(f"this model did not prepare a {type(job).__name__}")

    def count_prompt_tokens(self, job: Job) -> int:
        return job.prompt_tokens

    def count_truncated_messages(self, job: Job) -> int:
        request = job.choices[0].request if isinstance(job, Generation) else None
        return request.truncated_messages if isinstance(request, ChatRequest) else 0

    def ignored_fields(self, job: Job) -> list[str]:
        return job.ignored if isinstance(job, Generation) else []

    def step(self) -> list[Event]:
        return self._runner.step()

    def cancel(self, request_id: str) -> None:
        self._runner.cancel(request_id)

    def work_while_idle(self) -> float | None:
        return self._runner.idle() if isinstance(self._runner, Generator) else None

    def set_cache_limits(self, limits: CacheLimits) -> None:
        if isinstance(self._runner, Generator):
            self._runner.set_cache_limits(limits)

    def forget(self, people: set[str]) -> None:
        if isinstance(self._runner, Generator):
            self._runner.forget(people)

    def occupancy(self) -> Occupancy:
        return self._runner.occupancy()

    def close(self) -> None:
        self._resources.close()

    def _tokenize(self, request: TokenizeRequest) -> list[int]:
        source, vocabulary = request.source, self._vocabulary
        if not isinstance(source, str):
            assert self._prompts
            assert isinstance(self._runner, Generator)
            images = [self._runner.image_tokens(source, image) for image in source.images]
            return [max(token, -1) for token in self._prompts.render(source, images).tokens]
        check_characters(len(source), self._described.context, "prompt")
        if request.framed:
            return encoded(source, vocabulary, whole=bool(self._described.pooling))
        return vocabulary.encode(vocabulary.normalise(source))


def _surveyed(entry: ModelEntry, backend: str, report: Report) -> tuple[Survey, list[Device]]:
    files, devices = prepare_files(entry, report, quantize), devices_for(entry, backend)
    return survey(entry, files, devices[0], offloaded=devices[0].kind != Kind.CPU), devices
