"""What the families' formats of tool calls are built from."""
