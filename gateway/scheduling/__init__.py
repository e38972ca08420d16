"""Which tokens enter the next batch and which stay cached. Pure: no model, clock or I/O."""
