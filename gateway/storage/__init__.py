"""What is kept on disk: stored answers, usage, and the pre-filter's labels, reviews and scores."""
