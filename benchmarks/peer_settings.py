"""How each server is set up for each workload."""

from dataclasses import dataclass, field
from typing import Any

# Every setting but the defaults holds its weights as the gateway does: unmapped, on huge pages.
OWN_MEMORY = ["--load-mode", "none"]
NGRAMS = "--spec-type ngram-simple"
ALONE = "--parallel 1 --cache-ram 0"
DRAFT_MODEL = f"{ALONE} --spec-type draft-simple --spec-draft-model {{draft_model}}"
SAMPLED_DRAFTS = f"{DRAFT_MODEL} --spec-draft-sampling probabilistic"

# llama-server's flags. Its defaults are 4 slots in one KV cache, and 8 GB for idle prompts.
SETTINGS = {
    "defaults": "",
    "own-memory": "",
    "1-slot": "--parallel 1",
    "8-slots": "--parallel 8 --kv-unified",
    "8-slots-apart": "--parallel 8",
    "32-slots": "--parallel 32 --kv-unified --cache-ram 0",
    "32-slots-apart": "--parallel 32 --cache-ram 0",
    "small-batches": "--batch-size 128 --ubatch-size 128",
    "ngrams": NGRAMS,
    "eager-ngrams": f"{NGRAMS} --spec-ngram-simple-size-n 4 --spec-ngram-simple-size-m 15",
    # By default, a slot that shares the system prompt is overwritten and not saved first.
    "keep-all": "--parallel 8 --slot-prompt-similarity 0",
    # It moves cached cells over the text that was cut out, so its logits are not the prompt's own.
    "cache-reuse": f"{ALONE} --cache-reuse 8",
    # The server does neither by itself: the harness asks it to save the slot, and to restore it.
    "saved-slot": f"{ALONE} --slot-save-path {{folder}}",
    "backend-sampling": f"{ALONE} --backend-sampling",
    "32-backend-sampling": "--parallel 32 --cache-ram 0 --backend-sampling",
    "draft-1": f"{SAMPLED_DRAFTS} --spec-draft-n-max 1",
    "draft-3": f"{SAMPLED_DRAFTS} --spec-draft-n-max 3",
    "draft-3-sure": f"{DRAFT_MODEL} --spec-draft-n-max 3 --spec-draft-p-min 0.6",
}
# On a CPU, plain attention is quicker over a long conversation that has a cache to itself.
ALSO_WITHOUT_FLASH = [
    "1-slot",
    "8-slots-apart",
    "eager-ngrams",
    "keep-all",
    "cache-reuse",
    "saved-slot",
]
SETTINGS |= {
    f"{name}-no-flash": f"{SETTINGS[name]} --flash-attn off" for name in ALSO_WITHOUT_FLASH
}

# For ik_llama.cpp's server. Repacking helps its streams, and slows its prompts.
IK_SETTINGS = {
    "ik": "--jinja --log-disable --parallel 8 --no-mmap",
    "ik-repacked": "--jinja --log-disable --parallel 8 --run-time-repack",
}


@dataclass(frozen=True)
class Setup:
    settings: list[str]
    """Those worth trying, beside the defaults."""
    kv_tokens: int = 16_384
    entry: dict[str, Any] = field(default_factory=dict)
    top_level: dict[str, Any] = field(default_factory=dict)


# One conversation gets a small cache, since moving cells costs llama-server a pass over all of it.
SETUPS = {
    "solo": Setup(["1-slot", "1-slot-no-flash"]),
    "crowd": Setup(["8-slots", "8-slots-apart", "8-slots-apart-no-flash"]),
    "bot": Setup(["8-slots", "8-slots-apart", "8-slots-apart-no-flash"]),
    "prompt": Setup(["1-slot", "1-slot-no-flash"]),
    "shared": Setup(["1-slot", "1-slot-no-flash"]),
    "schema": Setup(["ngrams", "eager-ngrams"]),
    "schema-text": Setup(["own-memory", "ngrams"]),
    "edit": Setup(["ngrams", "eager-ngrams", "eager-ngrams-no-flash"]),
    "rewrite": Setup(["own-memory", "ngrams", "1-slot-no-flash"]),
    "chat": Setup(["8-slots", "8-slots-apart-no-flash"]),
    "long-prompt": Setup([]),
    "behind": Setup(["8-slots", "small-batches"]),
    "full-cache": Setup(["own-memory"]),
    "returning": Setup(["keep-all", "keep-all-no-flash"]),
    "returning-shared": Setup(["keep-all", "keep-all-no-flash"]),
    "long-chats": Setup(["8-slots-apart", "8-slots-apart-no-flash"]),
    "restart": Setup(
        ["saved-slot", "saved-slot-no-flash"], 4096, {"context": 4096}, {"cache_disk": "2GB"}
    ),
    "follow-up": Setup(["cache-reuse", "cache-reuse-no-flash"], 1024, {"context": 1024}),
    "outgrown": Setup(["cache-reuse", "cache-reuse-no-flash"], 512, {"context": 512}),
    "one": Setup(["1-slot", "backend-sampling"], entry={"drafts": False}),
    "many": Setup(
        ["32-slots", "32-slots-apart", "32-backend-sampling"],
        entry={"drafts": False, "parallel": 32},
    ),
    "assist": Setup(["draft-1", "draft-3", "draft-3-sure"], 1024, {"context": 1024}),
}
