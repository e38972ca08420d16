"""Guessed tokens, which one forward pass checks."""
