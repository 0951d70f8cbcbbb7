"""Intervals and tests, drawn from summaries."""
