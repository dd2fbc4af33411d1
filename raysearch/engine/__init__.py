"""Decides which task runs next, and what its result means. It starts no process."""
