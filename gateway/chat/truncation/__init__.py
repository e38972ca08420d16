"""Drops the oldest turns of a conversation that has outgrown its context."""
