"""Columns that a fit adds to a frame, row by row, as lazy expressions."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.fitted import Estimates


def with_outputs(
    frame: FrameT,
    exprs: Sequence[pl.Expr],
    compute: Callable[[pl.DataFrame], pl.DataFrame],
    outputs: dict[str, pl.DataType],
    prefix: str = "",
) -> FrameT:
    """The frame with the columns that `compute` gives for the values of `exprs`, row by row."""
    names: list[str] = [prefix + name for name in outputs]
    taken: list[str] = Source(frame).schema.names()
    if clashes := sorted(set(names) & set(taken)):
        raise MlevalError(
            f"The frame already has a column {shown(clashes[0])}. Drop it, or pass a `prefix=`."
        )
    # Longer than any of the frame's names, so equal to none.
    holder = "_" * (max(map(len, [*taken, *names])) + 1)

    def run(columns: Sequence[pl.Series]) -> pl.Series:
        with np.errstate(all="ignore"):
            return compute(pl.DataFrame(columns)).select(list(outputs)).to_struct()

    # A model with no predictors still needs to know how many rows there are.
    arguments = list(exprs) or [pl.first().is_null().alias("row")]
    if isinstance(frame, pl.DataFrame):
        # Polars would add its plan, with our own column names, to an error's message.
        added = pl.lit(run(frame.select(arguments).get_columns()))
    else:
        added = pl.map_batches(arguments, run, pl.Struct(outputs), is_elementwise=True)
    return frame.with_columns(added.struct.rename_fields(names).alias(holder)).unnest(holder)


def floats(names: Sequence[str]) -> dict[str, pl.DataType]:
    return dict.fromkeys(names, pl.Float64())


def scattered(columns: dict[str, Array], places: Array, size: int) -> pl.DataFrame:
    filled = np.full((len(columns), size), np.nan)
    filled[:, places] = list(columns.values())
    filled[np.isinf(filled)] = np.nan
    return pl.DataFrame(dict(zip(columns, filled, strict=True)), nan_to_null=True)


def estimable(estimates: Estimates, values: list[Array], group: Array, size: int) -> Array:
    """Whether each row obeys the relations that made terms aliased; if not, the fit is silent."""
    solution = estimates.solution
    unknown = (
        solution.aliased if estimates.displaced is None else solution.aliased & ~estimates.displaced
    )
    terms = np.flatnonzero(unknown.any(axis=0))
    if not len(terms):
        return np.ones(size, bool)
    relations = ((np.eye(unknown.shape[1]) - solution.dependence) * unknown[:, None])[:, :, terms]
    tolerance = np.einsum("gp,gpq->gq", np.nan_to_num(solution.scale), np.abs(relations))
    tolerance *= estimates.tolerance
    departures = np.abs(estimates.times(values, group, size, relations))
    return np.asarray(np.all(departures <= tolerance[group], axis=1))
