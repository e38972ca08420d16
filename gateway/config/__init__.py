"""models.json, format 1."""
