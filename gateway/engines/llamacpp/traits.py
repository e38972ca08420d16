"""What the server knows of this engine without importing it."""

from gateway.config.traits import EngineTraits

TRAITS = EngineTraits(
    keys=(
        "context",
        "defaults",
        "draft_model",
        "drafts",
        "forced_tokens",
        "gpu_layers",
        "image_max_tokens",
        "kv_tokens",
        "kv_type",
        "mmproj",
        "parallel",
        "pooling",
        "prefill_ahead",
        "prefix_cache",
        "rpc_servers",
        "sampling",
        "threads",
    ),
    truncates=True,
)
