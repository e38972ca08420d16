"""A request's answers, from their prompts to their deltas."""
