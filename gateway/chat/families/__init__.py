"""How each family of models writes thinking and calls: its markers, its parser and its grammar."""
