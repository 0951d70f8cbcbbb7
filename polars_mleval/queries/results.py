"""What the queries' results have in common."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.segments import Array
from polars_mleval.inputs.source import Schema

SIZES: Schema = {"n": pl.Int64, "n_missing": pl.Int64}
NO_ROWS = "no rows to score"
WEIGHTED = "no intervals or tests with weights: `evaluate` bootstraps them"


def floats(*names: str) -> Schema:
    return dict.fromkeys(names, pl.Float64)


def count_columns(inputs: Inputs, *names: str) -> Schema:
    """Counts of rows are integers, and sums of weights are not."""
    return dict.fromkeys(names, pl.Float64 if "weight" in inputs else pl.Int64)


def with_inferred(
    frame: pl.LazyFrame,
    outputs: Sequence[str],
    function: Callable[..., Sequence[Array]],
    arguments: Sequence[str],
) -> pl.LazyFrame:
    """Add the columns that a function of other columns gives. It runs only if one is selected."""

    def run(columns: Sequence[pl.Series]) -> pl.Series:
        with np.errstate(all="ignore"):
            values = function(
                *(one if one.dtype.is_nested() else one.to_numpy() for one in columns)
            )
        return pl.DataFrame(dict(zip(outputs, values, strict=True)), nan_to_null=True).to_struct()

    inferred = pl.map_batches(list(arguments), run, pl.Struct(floats(*outputs)))
    return frame.with_columns(inferred=inferred).with_columns(pl.col("inferred").struct.unnest())
