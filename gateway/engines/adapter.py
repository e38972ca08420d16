"""The interface between a session's worker process and an engine."""

from abc import ABC, abstractmethod
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from msgspec import Struct

from gateway.config.cache import CacheLimits
from gateway.config.entry import ModelEntry
from gateway.neutral.events import Ending, Event
from gateway.neutral.requests import Request
from gateway.progress import Report

Asked = TypeVar("Asked", bound=Request)
Job = TypeVar("Job")


class ModelDetails(Struct, frozen=True, kw_only=True):
    """What an adapter knows of its model. None is unknown."""

    device: str | None = None
    offloaded_layers: int | None = None
    context: int | None = None
    capabilities: tuple[str, ...] = ("chat",)
    """A request is sent only to an adapter that lists what it needs."""
    memory: int = 0
    """An estimate in bytes, for `memory_limit`."""
    settings: dict[str, Any] = {}
    """What /health shows of a classifier."""
    caches_prefixes: bool = False
    """Whether it takes a share of `cache_memory`, through `set_cache_limits`."""
    cpu_layers: int = 0
    """Those that stay on the CPU, beside the offloaded ones."""
    cpu_expert_layers: int = 0
    """Offloaded layers whose experts stay on the CPU."""
    host_memory: int = 0
    """The part of `memory` that is not a device's own."""
    shortfall: int = 0
    """How many more free bytes would let it run at its best. Idle models give way for them."""
    weights: str | None = None
    """Which files were taken, or what they were imported as."""
    plan: str | None = None
    """How it is laid out, in words."""
    sampling: dict[str, float] = {}
    """What its maker recommends. An entry and a request override it."""
    family: str | None = None
    """Whose markers its template uses for thinking and calls."""
    tool_format: str | None = None
    """It is "native", or "generic" where the system prompt teaches one."""
    tokenizer: dict[str, str] = {}
    """Its special tokens and chat template, named as in a tokenizer_config.json."""


class Occupancy(Struct, frozen=True):
    running: int = 0
    waiting: int = 0
    kv_in_use: int = 0
    kv_cached: int = 0
    kv_capacity: int = 0
    cache_memory: int = 0
    """In bytes, as is the next."""
    cache_disk: int = 0


class Adapter(ABC, Generic[Asked, Job]):
    """One loaded model on one backend. Register a subclass as a `gateway.engines` entry point.

    `prepare` runs on other threads, several at once; every other method on the worker's main one.
    """

    @classmethod
    @abstractmethod
    def backends(cls) -> list[str]:
        """The backends that this machine offers the engine, best first."""

    @classmethod
    def pull(cls, entry: ModelEntry, report: Report) -> None:
        """Download and prepare the entry's weights, if the engine needs that, without loading."""

    @classmethod
    def is_pulled(cls, entry: ModelEntry) -> bool:
        """Whether a load would find its weights ready. This must not use the network."""
        return True

    @classmethod
    def describe(cls, entry: ModelEntry, report: Report) -> ModelDetails:
        """Download what is missing, and tell what can be told without loading it."""
        return ModelDetails()

    @classmethod
    def describe_on(cls, entry: ModelEntry, backend: str, report: Report) -> ModelDetails:
        """The same, for a load on this backend with the memory that is free now."""
        return cls.describe(entry, report)

    @classmethod
    def describe_machine(cls) -> list[tuple[str, str]]:
        """Labelled facts about the devices and the build, for `gateway doctor`."""
        return []

    @classmethod
    def weight_sources(cls, entry: ModelEntry) -> list[ModelEntry]:
        """Those of its sources that `gateway models` measures, and `gateway rm` frees."""
        return []

    @abstractmethod
    def __init__(self, entry: ModelEntry, backend: str, report: Report) -> None:
        """Load the entry on one of `backends()`, or raise an error that names the cause."""

    @abstractmethod
    def backend(self) -> str:
        """The lower-case name of what really computes, or "" if the engine cannot tell."""

    def details(self) -> ModelDetails:
        """It is asked a few times a second, so `settings` may change."""
        return ModelDetails()

    @abstractmethod
    def prepare(self, request: Asked) -> Job | Future[Job] | Ending:
        """Check and tokenize a request. A GatewayError here becomes its HTTP error.

        Work that takes seconds belongs on a thread of the adapter's own: return its future.
        A request that needs no step may be answered at once, with its Ending.
        """

    @abstractmethod
    def submit(self, job: Job) -> None:
        """Queue a prepared request, or refuse it with a GatewayError."""

    def count_prompt_tokens(self, job: Job) -> int:
        """Quotas count these at once, so that a client who leaves early still pays for them."""
        return 0

    def count_truncated_messages(self, job: Job) -> int:
        """How many were dropped to make it fit, with those that the request came without."""
        return 0

    def ignored_fields(self, job: Job) -> list[str]:
        """The hints that it cannot follow, for `meta.ignored`. A demand is refused instead."""
        return []

    @abstractmethod
    def step(self) -> list[Event]:
        """Do a short piece of work. It is called for as long as any request has not ended.

        Each request ends with one Finished or Failed. An exception ends the worker.
        """

    @abstractmethod
    def cancel(self, request_id: str) -> None:
        """Drop a submitted request that has not ended. It gets no more events."""

    @abstractmethod
    def occupancy(self) -> Occupancy:
        """How many sequences are being computed, and how many are queued."""

    def work_while_idle(self) -> float | None:
        """Do a short piece of work for later requests. It is called while there is no request.

        It returns the seconds after which there is more to do, or None.
        """
        return None

    def set_cache_limits(self, limits: CacheLimits) -> None:
        """It is called before the first request, and whenever they change."""

    def close(self) -> None:
        """Release what the exit of the process would not."""


AnyAdapter = Adapter[Request, object]
"""An adapter as its worker sees it. A job is opaque there: it goes from `prepare` to `submit`."""
