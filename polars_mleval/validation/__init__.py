"""Fitting and cross-validating learners."""
