"""The step loop and the life of an answer, for any model that gives logits."""
