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
    architecture: str | None = None
    trained_context: int | None = None
    affordable_context: int | None = None
    """About the longest context that the memory which was free at its load could hold."""
    capabilities: tuple[str, ...] = ("chat",)
    """The main one comes first. A request is sent only to an adapter that lists what it needs."""
    memory: int = 0
    """An estimate in bytes, for `memory_limit`."""
    settings: dict[str, Any] = {}
    """What /health shows of a classifier."""
    caches_prefixes: bool = False
    """Whether the model takes a share of `cache_memory`, through `set_cache_limits`."""
    cpu_layers: int = 0
    """The layers that stay on the CPU when others are offloaded."""
    cpu_expert_layers: int = 0
    """Offloaded layers whose experts stay on the CPU."""
    host_memory: int = 0
    """The part of `memory` that is not a device's own."""
    shortfall: int = 0
    """The extra free bytes that the best plan needs. Idle models are unloaded to free them."""
    weights: str | None = None
    """Which files were taken, or what they were imported as."""
    plan: str | None = None
    """The load plan, in words."""
    sampling: dict[str, float] = {}
    """The sampling that the model's maker recommends. An entry and a request override it."""
    family: str | None = None
    """The model family whose markers the template uses for thinking and tool calls."""
    tool_format: str | None = None
    """Either "native", or "generic" where the system prompt teaches a format."""
    tokenizer: dict[str, str] = {}
    """The special tokens and chat template, named as in a tokenizer_config.json."""


class Occupancy(Struct, frozen=True):
    running: int = 0
    waiting: int = 0
    kv_in_use: int = 0
    kv_cached: int = 0
    kv_capacity: int = 0
    cache_memory: int = 0
    """The bytes cached in memory. `cache_disk` is the bytes cached on disk."""
    cache_disk: int = 0


class Adapter(ABC, Generic[Asked, Job]):
    """One loaded model on one backend. Register a subclass as a `gateway.engines` entry point.

    `prepare` runs on other threads, several at once; every other method on the worker's main one.
    """

    @classmethod
    @abstractmethod
    def backends(cls) -> list[str]:
        """Return the backends that this machine offers the engine, best first."""

    @classmethod
    def pull(cls, entry: ModelEntry, report: Report) -> None:
        """Download and prepare the entry's weights, if the engine needs that, without loading."""

    @classmethod
    def is_pulled(cls, entry: ModelEntry) -> bool:
        """Return whether a load would find its weights ready, without using the network."""
        return True

    @classmethod
    def describe(cls, entry: ModelEntry, report: Report) -> ModelDetails:
        """Download what is missing, and return the details that need no load."""
        return ModelDetails()

    @classmethod
    def describe_on(cls, entry: ModelEntry, backend: str, report: Report) -> ModelDetails:
        """Like `describe`, but plan for this backend with the memory that is free now."""
        return cls.describe(entry, report)

    @classmethod
    def describe_machine(cls) -> list[tuple[str, str]]:
        """Return labelled facts about the devices and the build, for `gateway doctor`."""
        return []

    @classmethod
    def weight_sources(cls, entry: ModelEntry) -> list[ModelEntry]:
        """Return the entry's sources that `gateway models` measures and `gateway rm` frees."""
        return []

    @abstractmethod
    def __init__(self, entry: ModelEntry, backend: str, report: Report) -> None:
        """Load the entry on one of `backends()`, or raise an error that names the cause."""

    @abstractmethod
    def backend(self) -> str:
        """Return the lower-case name of the backend that really computes, or "" if unknown."""

    def details(self) -> ModelDetails:
        """Return the model's details. Called a few times a second, so `settings` may change."""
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
        """Return the prompt's length. Quotas charge it at once, in case the client leaves early."""
        return 0

    def count_truncated_messages(self, job: Job) -> int:
        """Return how many messages were dropped to fit, including any dropped before `prepare`."""
        return 0

    def ignored_fields(self, job: Job) -> list[str]:
        """Return the hints that the engine cannot follow, for `meta.ignored`.

        A demand that cannot be met is refused instead.
        """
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
        """Return how many sequences are being computed, and how many are queued."""

    def work_while_idle(self) -> float | None:
        """Do a short piece of work for later requests. It is called while there is no request.

        Return the seconds until there is more to do, or None.
        """
        return None

    def set_cache_limits(self, limits: CacheLimits) -> None:
        """Apply the cache limits. Called before the first request, and whenever they change."""

    def forget(self, people: set[str]) -> None:
        """Drop what is cached of these end users, each named as `neutral.caller.person` does."""

    def close(self) -> None:
        """Release what the exit of the process would not."""


AnyAdapter = Adapter[Request, object]
"""An adapter as its worker sees it. A job is opaque there: it goes from `prepare` to `submit`."""
