"""From an entry's source to a file on disk: hub downloads and safetensors import."""
