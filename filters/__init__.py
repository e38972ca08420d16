"""Builds the two built-in ad filters. It is no part of the installed package."""
