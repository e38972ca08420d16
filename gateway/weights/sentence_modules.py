"""What sentence-transformers does around an encoder: its length, pooling and normalisation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, PositiveInt

from gateway.errors import GatewayError
from gateway.weights.encoder import Encoder
from gateway.weights.json_file import read_json, read_optional_json
from gateway.weights.keys import INPUT_LENGTH_KEY, Metadata

MODULES = "modules.json"
POOLING = "1_Pooling/config.json"
TRANSFORMER = "sentence_bert_config.json"
PROMPTS = "config_sentence_transformers.json"
MODULE_FILES = [MODULES, POOLING, TRANSFORMER, PROMPTS]

POOLING_TYPES = {"mean": 1, "mean_tokens": 1, "cls": 2, "cls_token": 2, "lasttoken": 3}
EMBEDDERS = (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])


class _Module(BaseModel):
    type: str


class _Transformer(BaseModel):
    max_seq_length: PositiveInt | None = None
    do_lower_case: bool = False


class _Prompts(BaseModel):
    prompts: dict[str, str | None] = {}
    default_prompt_name: str | None = None


class _TokenizerConfig(BaseModel):
    model_max_length: float | None = None  # 1e30 stands for none


@dataclass(frozen=True)
class SentenceModules:
    length: int
    lowercases: bool
    pooling: int
    """The llama_pooling_type, or 0 where the checkpoint names none."""

    @classmethod
    def read(cls, folder: Path, encoder: Encoder) -> Self:
        kinds = _module_kinds(folder)
        if kinds and kinds not in ([["Transformer"]] if encoder.ranks else EMBEDDERS):
            raise _cannot_reproduce(f"its modules are {', '.join(kinds)}")
        _check_no_prompt(folder)
        transformer = read_optional_json(folder / TRANSFORMER, _Transformer)
        tokenizer = read_optional_json(folder / "tokenizer_config.json", _TokenizerConfig)
        length = transformer.max_seq_length or tokenizer.model_max_length or encoder.positions
        return cls(
            length=int(min(length, encoder.positions)),
            lowercases=transformer.do_lower_case,
            pooling=_pooling(folder) if "Pooling" in kinds else 0,
        )

    def metadata(self) -> Metadata:
        pooling = {"bert.pooling_type": self.pooling} if self.pooling else {}
        return {INPUT_LENGTH_KEY: self.length, **pooling}


def decoder_pooling(folder: Path) -> int:
    """Return the pooling type of a language model that is an embedder, or else 0."""
    if "Pooling" not in (kinds := _module_kinds(folder)):
        return 0
    if kinds not in EMBEDDERS:
        raise _cannot_reproduce(f"its modules are {', '.join(kinds)}")
    _check_no_prompt(folder)
    return _pooling(folder)


def _check_no_prompt(folder: Path) -> None:
    prompts = read_optional_json(folder / PROMPTS, _Prompts)
    if prompts.prompts.get(prompts.default_prompt_name or ""):
        raise _cannot_reproduce("it puts a default prompt before each text")


def _module_kinds(folder: Path) -> list[str]:
    """Name the modules. The library's own lose their package path, which varies by version."""
    names = [module.type for module in read_optional_json(folder / MODULES, list[_Module])]
    return [
        name.rpartition(".")[2] if name.startswith("sentence_transformers.") else name
        for name in names
    ]


def _pooling(folder: Path) -> int:
    """Return the pooling type. Newer files name the modes; older ones have a switch for each."""
    config = read_json(folder / POOLING, dict[str, Any])
    switched = [
        key.removeprefix("pooling_mode_")
        for key, is_on in config.items()
        if key.startswith("pooling_mode_") and is_on
    ]
    named = config.get("pooling_mode") or switched
    mode = " and ".join(map(str, named)) if isinstance(named, list) else str(named)
    if mode not in POOLING_TYPES:
        raise _cannot_reproduce(f"its pooling is {mode or 'not named'}")
    return POOLING_TYPES[mode]


def _cannot_reproduce(cause: str) -> GatewayError:
    return GatewayError(
        f"{cause}, so its results cannot be reproduced. "
        "An import can have mean, CLS or last-token pooling, and normalisation"
    )
