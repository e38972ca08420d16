"""What the server knows of this engine without importing it."""

from gateway.config.traits import EngineTraits

TRAITS = EngineTraits(
    keys=(
        "chat_template",
        "context",
        "cpu_kernels",
        "defaults",
        "draft_model",
        "drafts",
        "forced_tokens",
        "gpu_layers",
        "image_max_tokens",
        "kv_tokens",
        "kv_type",
        "lora",
        "mmproj",
        "parallel",
        "pooling",
        "prefill_ahead",
        "prefix_cache",
        "quantization",
        "rpc_servers",
        "sampling",
        "threads",
        "token_ids",
    ),
    known_backends=(  # the names of ggml's registries
        *("cpu", "cuda", "metal", "vulkan", "rocm", "sycl", "rpc", "musa", "cann", "opencl"),
        *("openvino", "webgpu", "htp", "et", "ggml-virtgpu"),
    ),
    reads_hub=True,
    truncates=True,
)
