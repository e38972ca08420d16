"""What every route shares: the pipeline, keys, limits, transport and metrics."""
