"""Which models are loaded where, each in a worker process of its own."""
