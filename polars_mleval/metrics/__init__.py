"""Reductions of rows to small summaries, and the formulas over them."""
