"""Whether a LoRA was made for a model, told from their headers."""

from pathlib import Path

from gateway.engines.llamacpp.header import GgufHeader, read_header
from gateway.errors import GatewayError


def lora_memory(path: Path, base: GgufHeader) -> int:
    lora = read_header(path)
    if cause := _mismatch(lora, base):
        raise GatewayError(f"the lora {path} is refused: {cause}")
    return lora.size


def _mismatch(lora: GgufHeader, base: GgufHeader) -> str | None:
    if lora.metadata.get("adapter.type") != "lora" or not lora.tensors:
        return "it is not a LoRA adapter"
    if "adapter.alora.invocation_tokens" in lora.metadata:
        return "it is an activated LoRA, which must apply to only a part of each prompt"
    own, theirs = (each.metadata.get("general.architecture") for each in (lora, base))
    if own != theirs:
        return f"it was made for the architecture {own}, and the model's is {theirs}"
    for name in (name.removesuffix(".lora_a") for name in lora.tensors if name.endswith(".lora_a")):
        if name not in base.tensors:
            return f"it changes {name}, which the model does not have"
        if not (up := lora.tensors.get(f"{name}.lora_b")):
            return f"it has only one of the two factors of {name}"
        down = lora.tensors[f"{name}.lora_a"]
        made_for = down.shape[0], up.shape[1]
        if name == "token_embd.weight":  # its factors are stored the other way round
            made_for = up.shape[1], down.shape[1]
        if made_for != (shape := base.tensors[name].shape[:2]):
            sizes = [f"{width}×{height}" for width, height in (made_for, shape)]
            return f"its {name} is {sizes[0]}, and the model's is {sizes[1]}"
    return None
