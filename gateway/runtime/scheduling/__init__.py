"""Which sequences run in each step, and which wait."""
