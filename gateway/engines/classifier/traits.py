"""What the server knows of this engine without importing it."""

from gateway.config.traits import EngineTraits

BUILTIN_ADS = "builtin:ads"
BUILTIN_MULTILINGUAL = "builtin:ads-multilingual"

# These keys mean nothing to a classifier, but files of format 1 may have them.
IGNORED_KEYS = (
    "context",
    "drafts",
    "forced_tokens",
    "gpu_layers",
    "image_max_tokens",
    "kv_type",
    "parallel",
    "prefix_cache",
)

TRAITS = EngineTraits(
    task="classify",
    keys=("ad_label", "stages", "threads", *IGNORED_KEYS),
    default_backends=("cpu",),
    builtin_sources=(BUILTIN_ADS, BUILTIN_MULTILINGUAL),
    reads_hub=True,
)
