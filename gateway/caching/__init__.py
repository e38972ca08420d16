"""Holds the blocks of the cache tiers, in memory and in files. `scheduling` decides which."""
