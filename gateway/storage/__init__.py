"""What callers ask to be kept: completions and responses."""
