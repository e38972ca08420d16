"""Turns images into embeddings, through a projector."""
