"""Formulas, linear models, learners and cross-validation."""
