"""What the operator's labels and lists change."""
