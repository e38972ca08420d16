"""The KV cache: its pool of cells, and the tiers that keep copies of them."""
