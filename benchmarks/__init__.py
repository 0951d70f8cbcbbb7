"""Benchmarks and simulations. They are run by hand, and never by the tests."""
