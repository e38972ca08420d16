"""`gateway moderation train` and `eval`. The server imports none of this."""
