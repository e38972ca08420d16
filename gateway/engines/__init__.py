"""The adapter interface, its registry, and the built-in engines."""
