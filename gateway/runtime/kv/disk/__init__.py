"""The cache tier that keeps blocks in files."""
