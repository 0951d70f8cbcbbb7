"""Lists of columns in which a polars selector may stand for several."""

import polars as pl

from polars_mleval.inputs.columns import IntoColumn, IntoColumns, as_list


def listed(schema: pl.Schema, columns: IntoColumns) -> list[IntoColumn]:
    """The columns, with each selector replaced by the names that it selects."""
    found: list[IntoColumn] = []
    for column in as_list(columns):
        if pl.selectors.is_selector(column):
            found += pl.selectors.expand_selector(schema, column)
        else:
            found.append(column)
    return found
