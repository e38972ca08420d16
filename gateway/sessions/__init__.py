"""The server's side of its workers: which models are loaded where, and one handle for each."""
