"""Measures a model, plans where it goes, and loads it."""
