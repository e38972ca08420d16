"""Turns generated tokens into text and calls, and holds them to a grammar."""
