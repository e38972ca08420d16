"""Short checks of a model on this machine, for `gateway doctor`."""
