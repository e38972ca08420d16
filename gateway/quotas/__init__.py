"""What each key and end user has used, and whether they may use more."""
