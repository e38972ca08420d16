"""How all scarce work is shared: between keys, then their end users, then a user's requests."""
