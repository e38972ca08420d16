"""The ad pre-filter's policy, and the training and evaluation of its classifier."""
