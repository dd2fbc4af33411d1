"""An experiment's settings: their schema, their loader and their defaults."""
