"""Labels of two classes as bits, whose cells polars counts without hashing, in any window too."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.inputs.cells import mass_where
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.labels import holds
from polars_mleval.inputs.options import Label
from polars_mleval.inputs.rows import WEIGHED
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array

# Each further column doubles the cells.
_MOST_COLUMNS = 3
_SAMPLED = 1_000
# Polars holds text of up to so many bytes in place.
_SHORT = 12


@dataclass(frozen=True, eq=False)
class Bits:
    # By role, whether a row has each of the two classes, and those in the column's type.
    keys: Mapping[str, tuple[pl.Expr, pl.Expr]]
    labels: Mapping[str, pl.Series]
    # Whether the types allow other classes.
    is_open: bool

    def cells(self, times: int = 1) -> pl.DataFrame:
        """The labels of each cell, in the order of `bit_sums`, this many times over."""
        bits = np.tile(np.array(list(product([0, 1], repeat=len(self.keys)))).T, times)
        each = zip(self.labels.values(), bits.astype(np.uint32), strict=True)
        return pl.DataFrame([labels[pl.Series(own)] for labels, own in each])

    @cached_property
    def insides(self) -> list[pl.Expr]:
        """For each cell, whether a row has its labels. Null where a label is."""
        return [reduce(operator.and_, matches) for matches in product(*self.keys.values())]

    def stored(self) -> tuple["Bits", dict[str, pl.Expr]]:
        """The same bits, for a frame that has these further columns. Each is then compared once."""
        steps = {
            f"{role} is {bit}": pair[bit] for role, pair in self.keys.items() for bit in (0, 1)
        }
        keys = {role: (pl.col(f"{role} is 0"), pl.col(f"{role} is 1")) for role in self.keys}
        return replace(self, keys=keys), steps

    @property
    def fits(self) -> pl.Expr:
        """Whether a row has only these classes."""
        return reduce(operator.and_, (is_0 | is_1 for is_0, is_1 in self.keys.values()))

    def cells_with(self, sums: pl.DataFrame) -> pl.DataFrame:
        """The cells behind `bit_counts`, which has a row for each partition, for `Rows.of`."""
        counts = np.array([sums[f"count/{cell}"].sum() for cell in range(len(self.insides))], float)
        missing = np.eye(len(counts))[0] * float(sums["missing"].sum())
        return self.cells().hstack(
            pl.DataFrame({"count": counts, "mass": counts, "missing": missing})
        )


def two_words(frame: pl.DataFrame, inputs: Inputs) -> list[str] | None:
    """The labels in a sample of the rows, if they are two, and short enough to compare quickly."""
    columns = [own for own in inputs.label_columns.values() if own.dtype == pl.String]
    if not columns or not all(own.expr.meta.undo_aliases().meta.is_column() for own in columns):
        return None
    step = len(frame) // _SAMPLED + 1
    seen = pl.concat(frame.select(own.expr).to_series().gather_every(step) for own in columns)
    words = seen.unique().drop_nulls()
    return words.to_list() if len(words) == 2 and (words.str.len_bytes() <= _SHORT).all() else None


def as_bits(inputs: Inputs, words: list[str] | None = None) -> Bits | None:
    """None unless each label column is Boolean, an Enum of two, numbers that may be 0 and 1, or
    text that may be these two `words`.
    """
    keys, labels, is_open = {}, {}, False
    for role, own in inputs.fields.items():
        dtype = pl.Boolean() if own.is_flag else own.column.dtype
        if not (own.is_label or own.is_flag):
            continue
        pair: list[Any] = [0, 1]
        if isinstance(dtype, pl.Enum) and len(dtype.categories) == 2:
            pair = dtype.categories.to_list()
        elif dtype == pl.String and words:
            pair, is_open = words, True
        elif (dtype.is_integer() or dtype.is_float()) and inputs.options.positive in (None, 0, 1):
            is_open = True
        elif dtype != pl.Boolean:
            return None
        is_boolean = dtype == pl.Boolean
        keys[role] = (
            (~own.expr, own.expr) if is_boolean else (own.expr == pair[0], own.expr == pair[1])
        )
        labels[role] = pl.Series(role, pair, dtype=dtype, strict=False)
    is_alike = len({own.dtype for own in labels.values() if own.dtype == pl.Enum}) < 2
    if not (is_alike and 0 < len(keys) <= _MOST_COLUMNS):
        return None
    return Bits(keys, labels, is_open)


def positive_bits(inputs: Inputs, positive: Label) -> Bits:
    """The positive class against the rest, whatever the labels are."""
    marks = {
        role: own.expr if own.is_flag else holds(own.column, own.expr, positive)
        for role, own in inputs.fields.items()
        if own.is_label or own.is_flag
    }
    labels = {role: pl.Series(role, [False, True]) for role in marks}
    return Bits({role: (~own, own) for role, own in marks.items()}, labels, is_open=False)


def _each_cell(inputs: Inputs, bits: Bits) -> list[pl.Expr]:
    # A null label is in no cell anyway.
    known = [inputs[role].is_not_null() for role in inputs.required_roles if role not in bits.keys]
    return [reduce(operator.and_, known, inside) for inside in bits.insides]


def bit_counts(inputs: Inputs, bits: Bits) -> dict[str, pl.Expr]:
    """For a query on unweighted rows: how many each cell has, side by side."""
    each = enumerate(_each_cell(inputs, bits))
    counts = {f"count/{cell}": inputs.size(inside) for cell, inside in each}
    others = {"others": (~bits.fits).any()} if bits.is_open else {}
    return {**counts, **others, "missing": inputs.size(~inputs.complete), **inputs.witnesses()}


def by_filters(
    rows: pl.LazyFrame,
    inputs: Inputs,
    bits: Bits,
    sums: Mapping[str, pl.Expr],
    grouped: Callable[[pl.LazyFrame], pl.LazyFrame],
) -> pl.LazyFrame:
    """Each cell's weighted sums by a filter of its own, and those of any other rows by `grouped`.

    With many sums this is over twice as fast as grouping all rows, but it cannot stream a scan.
    """
    # Odd weights go with the other rows, so the cells need no sums to find them.
    weighs = inputs["weight"].is_between(0, math.inf, closed="none")
    own = {name: total for name, total in sums.items() if name != "weight#"}
    own[WEIGHED] = sums["count"]
    insides = [inside & pl.col("weighs") for inside in _each_cell(inputs, bits)]
    marks = {f"in cell {cell}": inside for cell, inside in enumerate(insides)}
    other = ~pl.any_horizontal(insides).fill_null(False)
    rows = rows.with_columns(weighs=weighs).with_columns(**marks, other=other)
    each = [
        rows.filter(mark).select(*map(pl.lit, labels), **own)
        for mark, labels in zip(marks, bits.cells().iter_slices(1), strict=True)
    ]
    return pl.concat([*each, grouped(rows.filter("other"))], how="diagonal_relaxed")


def bit_sums(inputs: Inputs, bits: Bits) -> dict[str, pl.Expr]:
    """For an expression: the mass of each cell, side by side."""
    return inputs.witnesses() | {
        f"mass/{cell}": mass_where(inputs, inside)
        for cell, inside in enumerate(_each_cell(inputs, bits))
    }


def bit_masses(sums: pl.DataFrame, width: int) -> Array:
    """The mass of each cell of each row of `bit_sums`."""
    values = np.empty(len(sums) * width)
    for cell in range(width):
        values[cell::width] = sums[f"mass/{cell}"].to_numpy()
    return values
