"""Comparing a run's entries on their held-out rows."""
