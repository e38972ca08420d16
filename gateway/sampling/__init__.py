"""The sampler that every route and generating engine shares."""
