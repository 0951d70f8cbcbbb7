"""What the queries' results have in common."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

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


class Inferred(NamedTuple):
    """Columns that a function gives from other columns, as arrays."""

    outputs: Sequence[str]
    function: Callable[..., Sequence[Array] | Array]
    arguments: Sequence[str]

    def expr(self) -> pl.Expr:
        def run(columns: Sequence[pl.Series]) -> pl.Series:
            with np.errstate(all="ignore"):
                values = np.atleast_2d(self.function(*(one.to_numpy() for one in columns)))
            named = dict(zip(self.outputs, values, strict=True))
            return pl.DataFrame(named, nan_to_null=True).to_struct()

        dtype = pl.Struct(floats(*self.outputs))
        return pl.map_batches(list(self.arguments), run, dtype, is_elementwise=True)


def with_inferred(frame: pl.LazyFrame, *steps: Inferred) -> pl.LazyFrame:
    """The frame with each step's outputs. A step runs only if one of them is selected."""
    structs = {f"inferred {place}": step.expr() for place, step in enumerate(steps)}
    return frame.with_columns(**structs).with_columns(
        pl.col(one).struct.unnest() for one in structs
    )
