"""Arithmetic on arrays: segments, sorting, sweeps and threads."""
