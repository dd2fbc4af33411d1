"""The run directory, and the records that name every stored key."""
