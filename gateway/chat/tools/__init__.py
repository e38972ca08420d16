"""The formats in which models write tool calls: how each is read, and its grammar."""
