"""Names that the examples in docstrings may use without importing them."""

import polars as pl
import pytest

import polars_mleval as ml


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace):
    doctest_namespace.update(pl=pl, ml=ml)
