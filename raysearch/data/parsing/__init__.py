"""Parsers for cells: numbers, dates, durations and units."""
