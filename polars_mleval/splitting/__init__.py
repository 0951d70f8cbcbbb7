"""Folds, holdouts and checks for leaks."""
