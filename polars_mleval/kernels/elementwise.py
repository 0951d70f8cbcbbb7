"""Arithmetic that takes polars expressions or NumPy arrays, so that a formula is written once.

Operators and `abs` serve both already. Polars runs a formula while it streams or groups, and NumPy
runs it on rows that are in memory, in blocks that fit the cache.
"""

import operator
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_mleval.kernels.segments import Array
from polars_mleval.kernels.threads import filled

# An expression or an array. Only a function's first argument must be one, and not a number.
Numbers: TypeAlias = Any


def where(condition: Numbers, chosen: Numbers, otherwise: Numbers) -> Numbers:
    if isinstance(condition, pl.Expr):
        return pl.when(condition).then(chosen).otherwise(otherwise)
    # Most conditions only guard against a rare value.
    if isinstance(chosen, np.ndarray) and condition.all():
        return chosen
    return np.where(condition, chosen, otherwise)


def as_number(values: Numbers) -> Numbers:
    return values.cast(pl.Float64) if isinstance(values, pl.Expr) else values.astype(np.float64)


def log(values: Numbers) -> Numbers:
    return values.log() if isinstance(values, pl.Expr) else np.log(values)


def log1p(values: Numbers) -> Numbers:
    return values.log1p() if isinstance(values, pl.Expr) else np.log1p(values)


def largest(first: Numbers, *others: Numbers) -> Numbers:
    if isinstance(first, pl.Expr):
        return pl.max_horizontal(first, *others)
    return reduce(np.maximum, others, first)


def added(each: Iterable[Numbers]) -> Numbers:
    first, *others = each
    if isinstance(first, pl.Expr):
        return pl.sum_horizontal(first, *others)
    return reduce(operator.add, others, as_number(first))


def by_numpy(function: Callable[[Array, Array], Array], values: Numbers, flags: Numbers) -> Numbers:
    """A function of numbers and Booleans, for which NumPy is quicker even inside a query."""
    if not isinstance(values, pl.Expr):
        return function(values, flags)

    def of_pairs(pairs: pl.Series) -> pl.Series:
        numbers, marks = (column.to_numpy() for column in pairs.struct.unnest())
        [results] = filled(lambda at: [function(numbers[at], marks[at])], len(numbers))
        return pl.Series(results)

    pair = pl.struct(values=values, flags=flags.fill_null(False))
    return pair.map_batches(of_pairs, pl.Float64, is_elementwise=True)
