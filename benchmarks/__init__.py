"""Scripts that measure the figures in docs/performance.md. Run them with `python -m`."""
