"""Calls that take a frame and return a frame."""
