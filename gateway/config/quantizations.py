"""What a checkpoint can be imported as: llama.cpp's types that need no importance matrix."""

DEFAULT_QUANTIZATION = "Q8_0"
QUANTIZATIONS = (
    *("F16", "BF16", "Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q5_1", "Q5_0", "Q4_K_M", "Q4_K_S"),
    *("Q4_1", "Q4_0", "IQ4_NL", "IQ4_XS", "Q3_K_L", "Q3_K_M", "Q3_K_S", "Q2_K"),
)


def unknown_quantization(name: str) -> str:
    return f"there is no quantization {name}. An import can be: {', '.join(QUANTIZATIONS)}"
