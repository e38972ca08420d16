"""What is kept on disk: stored answers, and the pre-filter's labels and reviews."""
