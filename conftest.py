"""Settings for all tests, and the names that examples in docstrings use without importing."""

import polars as pl
import pytest
from hypothesis import settings

import polars_mleval as ml

settings.register_profile("quick", max_examples=15, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace):
    doctest_namespace.update(pl=pl, ml=ml)
