"""The second stage: a fine-tuned encoder on torch, or a frozen one on ONNX Runtime."""
