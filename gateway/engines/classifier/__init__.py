"""The ad classifier: character n-grams first, then an int8 encoder for what they leave open."""
