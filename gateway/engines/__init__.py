"""The adapter interface, its registry, and the step loop that generating engines share."""
