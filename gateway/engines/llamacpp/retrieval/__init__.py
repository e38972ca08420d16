"""Embeds texts and ranks documents."""
