"""The top level of models.json, and how a request finds its entry."""

import re
from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    ByteSize,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from gateway.config.clients import Client, HeaderName, Replies
from gateway.config.entry import ModelEntry, Section
from gateway.errors import GatewayError
from gateway.unicode import is_blank

DEFAULT_THRESHOLD = 0.9

Host = Annotated[str, StringConstraints(to_lower=True, pattern="^[^/@ ]+$")]
Origin = Annotated[str, StringConstraints(to_lower=True, pattern=r"^(\*|[\w+.-]+://[^/*@ ]+)$")]


def _says_something(phrase: str) -> str:
    if is_blank(phrase):
        raise ValueError("a blank phrase would match every text")
    return phrase


Phrase = Annotated[str, Field(max_length=256), AfterValidator(_says_something)]
Phrases = Annotated[list[Phrase], Field(max_length=10_000)]


class Moderation(Section):
    model: str
    mode: Literal["score", "block"] = "score"
    threshold: float = Field(DEFAULT_THRESHOLD, gt=0, le=1)
    review_days: float | None = Field(None, gt=0, le=3650)
    review_sample: float = Field(0, ge=0, le=1)
    allow: Phrases = []
    deny: Phrases = []

    @model_validator(mode="after")
    def _check_sample(self) -> Self:
        if self.review_sample and not self.review_days:
            raise ValueError("review_sample needs review_days, or nothing would be kept")
        return self


class Quota(Section):
    requests_per_minute: int | None = Field(None, ge=1, le=10**9)
    tokens_per_day: int | None = Field(None, ge=1, le=10**15)


class RateLimits(Section):
    key: Quota = Quota()
    user: Quota = Quota()


class Config(Section):
    version: Literal[1]
    models: list[ModelEntry] = Field(min_length=1)
    default_model: str | None = None
    moderation: Moderation | None = None
    client: Client | None = None
    user_headers: list[HeaderName] = Field(["X-OpenWebUI-User-Id"], max_length=16)
    replies: Replies = Replies()
    image_hosts: list[Host] = []
    allowed_hosts: list[Host] = []
    cors_origins: list[Origin] = []
    max_loaded_models: int | None = Field(None, ge=1)
    memory_limit: ByteSize | None = None
    cache_memory: ByteSize | None = None
    cache_disk: ByteSize | None = None
    idle_seconds: float | None = Field(None, gt=0)
    max_queue: int = Field(512, ge=1)
    queue_seconds: float = Field(300, gt=0)
    rate_limits: RateLimits = RateLimits()
    load_wait_seconds: float = Field(120, ge=0)
    hang_seconds: float = Field(60, ge=2)
    drain_seconds: float = Field(30, ge=0)
    retention_days: float | None = Field(None, gt=0, le=100_000)

    @field_validator("memory_limit", "cache_memory", "cache_disk", mode="before")
    @classmethod
    def _check_size(cls, size: object, info: ValidationInfo) -> object:
        """Refuse a malformed size: ByteSize would read "1,5GB" as 1 byte."""
        if str(size) == "0" and info.field_name != "memory_limit":  # it turns a tier off
            return size
        if size is not None and not re.fullmatch(r"(?!0+$)\d+(\.\d+)? ?[A-Za-z]*", str(size)):
            raise ValueError('a size is written as a number of bytes, or as "12GB" or "1.5GiB"')
        return size

    @model_validator(mode="after")
    def _check_ids(self) -> Self:
        ids = [entry.id for entry in self.models]
        if repeated := first_repeated(ids):
            raise ValueError(f"more than one entry has the id {repeated!r}")
        aliases = [name for entry in self.models for name in {*entry.aliases} - {entry.id}]
        if repeated := first_repeated(ids + aliases):
            owners = [repr(each.id) for each in self.models if repeated in each.names]
            raise ValueError(f"the entries {' and '.join(owners)} both answer to {repeated!r}")
        classifiers = [entry.id for entry in self.models if entry.is_classifier]
        if self.default_model is not None and self.default_model not in {*ids} - {*classifiers}:
            raise ValueError(f"default_model {self.default_model!r} is not the id of a chat entry")
        if self.moderation and self.moderation.model not in classifiers:
            raise ValueError(
                f"moderation: model: {self.moderation.model!r} is not the id of an entry "
                "whose engine is classifier"
            )
        return self

    @model_validator(mode="after")
    def _check_memory(self) -> Self:
        if self.memory_limit and (self.cache_memory or 0) >= self.memory_limit:
            raise ValueError("cache_memory counts in memory_limit, and leaves no room for a model")
        return self

    @property
    def memory_for_models(self) -> int | None:
        return None if self.memory_limit is None else self.memory_limit - (self.cache_memory or 0)

    @property
    def threshold(self) -> float:
        return self.moderation.threshold if self.moderation else DEFAULT_THRESHOLD

    @property
    def review_days(self) -> float | None:
        return self.moderation.review_days if self.moderation else None

    def serves(self, entry: ModelEntry) -> bool:
        """Return whether a worker that loaded this entry is still wanted."""
        return any(own.id == entry.id and own.load_key == entry.load_key for own in self.models)

    def is_prefilter(self, entry: ModelEntry) -> bool:
        return self.moderation is not None and self.moderation.model == entry.id

    def entry(self, model_id: str | None) -> ModelEntry:
        """Return the entry with this id or alias, or the default one."""
        if model_id is None:
            first = min(self.models, key=lambda entry: entry.is_classifier)
            model_id = self.default_model or first.id
        for entry in self.models:
            if model_id in entry.names:
                return entry
        known = ", ".join(entry.id for entry in self.models)
        message = f"The model {model_id!r} does not exist. The models are: {known}."
        raise GatewayError(message, status=404, param="model", code="model_not_found")

    def language_model(self, model_id: str | None) -> ModelEntry:
        if (entry := self.entry(model_id)).is_classifier:
            message = f"The model {entry.id!r} is a classifier. Use /v1/moderations or /predict."
            raise GatewayError(message, param="model", code="wrong_model_kind")
        return entry

    def classifier(self, model_id: str | None) -> ModelEntry:
        """Return the named classifier, else the pre-filter, else the first classifier.

        The names of OpenAI's moderation models count as no name, unless an entry has them.
        """
        listed = any(model_id in entry.names for entry in self.models)
        if model_id and (listed or not model_id.startswith(("omni-moderation", "text-moderation"))):
            entry = self.entry(model_id)
        elif self.moderation:
            entry = self.entry(self.moderation.model)
        else:
            entry = max(self.models, key=lambda entry: entry.is_classifier)
        if not entry.is_classifier:
            message = (
                f"Moderation needs an entry whose engine is classifier, and {entry.id!r} is not."
            )
            raise GatewayError(message, param="model", code="wrong_model_kind")
        return entry


def first_repeated(names: list[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)
