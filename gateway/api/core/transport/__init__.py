"""HTTP as every route needs it: bodies, errors, streams and connections."""
