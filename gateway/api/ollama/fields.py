"""The fields that Ollama's requests have in common."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from gateway.api.core.bodies import Name, as_list
from gateway.api.core.generation import ModeratedBody, StopStrings
from gateway.api.core.options import Options
from gateway.api.core.parts import LONGEST_NAME, HistoryPart
from gateway.config.settings import Config
from gateway.errors import unsupported
from gateway.neutral.events import MOST_IGNORED
from gateway.sampling.settings import Sampling

UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
WHOLE_CONTEXT = 2**31 - 1
# Samplers that the gateway lacks, each with the value that turns it off.
ABSENT_SAMPLERS = {"typical_p": 1, "tfs_z": 1, "mirostat": 0}

_SPAN = re.compile(r"(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h)")


def _seconds(duration: Any) -> Any:
    """Read Go's durations, such as 1h30m."""
    if not isinstance(duration, str):
        return duration
    unsigned = duration.lstrip("+-")
    if len(duration) > 64 or not unsigned or (unsigned != "0" and _SPAN.sub("", unsigned)):
        raise ValueError('Input should be seconds, or a duration such as "5m"')
    seconds = sum(float(count) * UNIT_SECONDS[unit] for count, unit in _SPAN.findall(unsigned))
    return -seconds if duration.startswith("-") else seconds


class ModelOptions(HistoryPart, Sampling):
    """Any other option, such as `num_gpu`, belongs in the model's entry and is left unread."""

    model_config = ConfigDict(extra="ignore")

    seed: int = Field(-1, ge=-(2**63), lt=2**64)
    num_predict: int = Field(-1, ge=-2, lt=2**63)
    num_ctx: int | None = None
    stop: Annotated[StopStrings, BeforeValidator(as_list)] = []
    repeat_last_n: int = Field(64, ge=-1, lt=2**31)

    @classmethod
    def _present_fields(cls, body: dict[str, Any]) -> dict[str, Any]:
        given = dict(body)
        for name, off in ABSENT_SAMPLERS.items():
            if given.pop(name, None) not in (None, off):
                raise unsupported(f"options.{name}", "This value")
        if "repeat_penalty" in given:
            given["repetition_penalty"] = given.pop("repeat_penalty")
        fields = super()._present_fields(given)
        # Unlike in a history, an option of 0 or false also asks for something.
        unread = (
            name for name in given if name not in cls.model_fields and given[name] is not None
        )
        return fields | {
            "unread": tuple(name[:LONGEST_NAME] for name in islice(unread, MOST_IGNORED))
        }

    def generation_fields(self) -> dict[str, Any]:
        """Return the options as arguments for a GenerationRequest."""
        overrides = self.model_fields_set & Sampling.model_fields.keys()
        # Unlike an absent one, a negative num_predict lifts the entry's default.
        unlimited = WHOLE_CONTEXT if "num_predict" in self.model_fields_set else None
        return {
            "sampling": Sampling(**{key: getattr(self, key) for key in overrides}),
            "seed": None if self.seed == -1 else self.seed,
            "max_tokens": self.num_predict if self.num_predict > 0 else unlimited,
            "stop": self.stop,
            "penalty_window": None if self.repeat_last_n == -1 else self.repeat_last_n,
        }


class OllamaBody(ModeratedBody):
    model: Name
    model_options: ModelOptions = Field(ModelOptions(), alias="options")
    keep_alive: Annotated[
        float | None, BeforeValidator(_seconds, json_schema_input_type=float | str)
    ] = None
    truncate: bool | None = None

    def pipeline_options(
        self, context: int | None, ignored: Sequence[str] = (), **field_names: str
    ) -> Options:
        unread = list(self.model_options.unread)
        if self.model_options.num_ctx not in (None, context):
            unread.append("num_ctx")
        seconds = self.keep_alive
        return replace(
            self.options(**field_names),
            keep_alive=math.inf if seconds is not None and seconds < 0 else seconds,
            ignored=(*(f"options.{name}" for name in unread), *ignored),
        )


def listed_name(config: Config, name: str) -> str:
    """Ollama's clients add or drop the tag `latest` as they please."""
    names = {each for entry in config.models for each in entry.names}
    spellings = [name, name.removesuffix(":latest"), f"{name}:latest"]
    return next((each for each in spellings if each in names), name)
