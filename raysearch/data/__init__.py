"""Reading a table, storing it, and preparing its columns."""
