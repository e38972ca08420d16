"""The gateway's own CPU kernels. Their source is in `kernels/`, at the root of the project."""
