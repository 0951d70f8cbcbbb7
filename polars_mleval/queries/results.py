"""What the queries' results have in common."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.outputs import Schema
from polars_mleval.inputs.source import Frame
from polars_mleval.kernels.segments import Array

SIZES: Schema = {"n": pl.Int64, "n_missing": pl.Int64}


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

    def run(self, columns: Sequence[pl.Series]) -> list[pl.Series]:
        with np.errstate(all="ignore"):
            values = self.function(*(own.to_numpy() for own in columns))
        each = [values] if len(self.outputs) == 1 else values
        return [pl.Series(*pair, nan_to_null=True) for pair in zip(self.outputs, each, strict=True)]

    def expr(self) -> pl.Expr:
        dtype = pl.Struct(floats(*self.outputs))
        return pl.map_batches(
            self.arguments, lambda own: pl.DataFrame(self.run(own)).to_struct(), dtype
        )


def with_inferred(frame: Frame, *steps: Inferred) -> Frame:
    """The frame with each step's outputs. If lazy, a step runs only if one of them is selected."""
    if isinstance(frame, pl.DataFrame):
        found = (step.run([frame[name] for name in step.arguments]) for step in steps)
        return frame.hstack([column for columns in found for column in columns])
    structs = {f"inferred {place}": step.expr() for place, step in enumerate(steps)}
    return frame.with_columns(**structs).with_columns(
        pl.col(own).struct.unnest() for own in structs
    )
