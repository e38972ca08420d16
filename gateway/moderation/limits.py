"""What one call may ask a classifier to score."""

MAX_TEXTS = 128
MAX_TEXT_CHARACTERS = 20_000
