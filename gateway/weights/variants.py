"""Which of a folder's GGUF files is the model, and which its projector. Pure."""

import re
from pathlib import PurePosixPath

from gateway.errors import GatewayError

# Q4_K_M is what Ollama and llama-server take. Then come its neighbours, the larger first.
MODEL_ORDER = (
    *("Q4_K_M", "Q4_K_XL", "Q4_K_S", "Q5_K_M", "Q5_K_S", "IQ4_XS", "IQ4_NL", "Q4_0", "MXFP4"),
    *("Q6_K", "Q8_0", "Q3_K_L", "Q3_K_M", "F16", "BF16", "F32"),
)
PROJECTOR_ORDER = ("Q8_0", "F16", "BF16", "F32")

_SPLIT = re.compile(r"(.+)-\d{5}-of-(\d{5})\.gguf")
_QUANTIZATION = re.compile(
    r"(?<![A-Z0-9])(UD-)?([IT]?Q\d(_[A-Z0-9]{1,3})*|B?FP?16|FP?32|[MN][XV]FP4(_MOE)?)(?![A-Z0-9])"
)
_NO_MODEL = re.compile(r"mmproj|imatrix|^mtp-", re.IGNORECASE)


def part_names(name: str) -> list[str]:
    """Return the names of all parts of a split GGUF in order, or just the name of a whole one."""
    if not (split := _SPLIT.fullmatch(name)):
        return [name]
    stem, total = split.groups()
    return [f"{stem}-{part:05}-of-{total}.gguf" for part in range(1, int(total) + 1)] or [name]


def models_among(names: list[str]) -> list[str]:
    """Return the GGUFs that are models, listing a split one by its first part."""
    firsts = {_SPLIT.sub(r"\1-00001-of-\2.gguf", name) for name in _ggufs(names)}
    return sorted(name for name in firsts if not _NO_MODEL.search(PurePosixPath(name).name))


def choose_model(names: list[str], wanted: str | None, place: str) -> str:
    """Choose among the quantizations of one model. Refuse a folder that holds several models."""
    models = models_among(names)
    kinds = {name: quantization_of(name) for name in models}
    if wanted:
        exact = [name for name in models if kinds[name] == _canonical(wanted)]
        models = exact or [name for name in models if kinds[name] == f"UD-{wanted}"]
        if not models:
            listed = ", ".join(sorted({kind or name for name, kind in kinds.items()}))
            raise GatewayError(f"{place} has no quantization {wanted}. It has: {listed}")
    if len({_stem(name) for name in models}) > 1:
        raise GatewayError(f"{place} holds several models. Name one of {', '.join(models)}")
    return min(models, key=lambda name: _rank(name, MODEL_ORDER))


def choose_projector(names: list[str]) -> str | None:
    projectors = [name for name in _ggufs(names) if "mmproj" in PurePosixPath(name).name.lower()]
    if len({_stem(name) for name in projectors}) != 1:
        return None
    return min(projectors, key=lambda name: _rank(name, PROJECTOR_ORDER))


def quantization_of(name: str) -> str | None:
    found = [match[0] for match in _QUANTIZATION.finditer(name.upper())]
    return _canonical(found[-1]) if found else None


def _ggufs(names: list[str]) -> list[str]:
    """Return the GGUF names, without the `._` files that macOS leaves on a foreign disk."""
    visible = (name for name in names if not PurePosixPath(name).name.startswith("."))
    return sorted(name for name in visible if name.lower().endswith(".gguf"))


def _canonical(quantization: str) -> str:
    return {"FP16": "F16", "FP32": "F32"}.get(quantization, quantization)


def _stem(name: str) -> str:
    """Return the name without its quantization and its part's number."""
    whole = _SPLIT.sub(r"\1.gguf", PurePosixPath(name).name).upper()
    return re.sub(r"[-_. ]", "", _QUANTIZATION.sub("", whole))


def _rank(name: str, order: tuple[str, ...]) -> tuple[int, int, bool]:
    """Rank a file: by `order`, then by most bits, then a whole file before a split one."""
    kind = (quantization_of(name) or "").removeprefix("UD-")
    place = order.index(kind) if kind in order else len(order)
    bits = re.search(r"\d", kind)
    return place, -int(bits[0]) if bits else 0, bool(_SPLIT.fullmatch(name))
