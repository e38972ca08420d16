"""Messages to prompt tokens, and generated tokens to text."""
