"""Generation for many requests at once, on any model that gives logits."""
