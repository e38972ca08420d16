"""What a folder holds, on disk or on the hub: GGUF files, or a checkpoint to import."""

from dataclasses import dataclass
from pathlib import Path

from gateway.config.ollama import advice_on_name
from gateway.errors import GatewayError
from gateway.weights.checkpoint import INDEX_FILE
from gateway.weights.variants import choose_model, choose_projector, models_among, part_names


@dataclass(frozen=True)
class Ggufs:
    """A model's GGUF files and its projector, named relative to their folder."""

    parts: list[str]
    projector: str | None = None

    def __str__(self) -> str:
        return self.parts[0] + (f", with {self.projector}" if self.projector else "")


def choose_ggufs(names: list[str], quantization: str | None, place: str) -> Ggufs | None:
    """Choose the GGUFs, or return None for a checkpoint. Either kind may have a config.json."""
    has_safetensors = "model.safetensors" in names or INDEX_FILE in names
    if models_among(names) and (quantization or not has_safetensors):
        model = choose_model(names, quantization, place)
        return Ggufs(whole(model, names, place), choose_projector(names))
    if "config.json" not in names:
        raise GatewayError(f"{place} holds neither a GGUF nor a config.json")
    return None


def whole(name: str, names: list[str], place: str) -> list[str]:
    """Return the names of the GGUF's parts, or raise if one is missing."""
    parts = part_names(name)
    for part in parts:
        if part not in names:
            role = ", a part of a split GGUF" if len(parts) > 1 else ""
            others = ", ".join(models_among(names))
            raise GatewayError(
                f"{place} has no file {part}{role}" + (f". It has: {others}" if others else "")
            )
    return parts


def local_ggufs(path: Path, quantization: str | None) -> tuple[Path, Ggufs | None]:
    """Return a local source's folder and its GGUFs, which are None for a checkpoint."""
    if not path.exists():
        raise GatewayError(
            f"{path} does not exist"
            + (f". {advice_on_name(path.name)}" if ":" in path.name else "")
        )
    if path.suffix == ".safetensors":
        raise GatewayError(f"{path} is only part of a checkpoint. Name its folder")
    if path.is_dir():
        names = [file.name for file in path.iterdir() if file.is_file()]
        return path, choose_ggufs(names, quantization, str(path))
    present = [name for name in part_names(path.name) if path.with_name(name).exists()]
    return path.parent, Ggufs(whole(path.name, present, str(path.parent)))
