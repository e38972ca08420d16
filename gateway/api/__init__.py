"""The HTTP routes: wire models in, neutral requests out; events in, wire models out."""
