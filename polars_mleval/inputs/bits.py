"""Labels of two classes as bits, whose cells polars counts without hashing, in any window too."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.inputs.cells import weight_powers
from polars_mleval.inputs.fields import Inputs
from polars_mleval.kernels.segments import Array

# Each further column doubles the cells.
_MOST_COLUMNS = 3


@dataclass(frozen=True, eq=False)
class Bits:
    # By role, whether a row has each of the two classes, and those in the column's type.
    keys: Mapping[str, tuple[pl.Expr, pl.Expr]]
    labels: Mapping[str, pl.Series]
    # Whether a row has only these classes; None if the types allow no others.
    fits: pl.Expr | None

    def cells(self, times: int = 1) -> pl.DataFrame:
        """The labels of each cell, in the order of `bit_sums`, this many times over."""
        bits = np.tile(np.array(list(product([0, 1], repeat=len(self.keys)))).T, times)
        return pl.DataFrame(
            {role: self.labels[role].gather(own) for role, own in zip(self.keys, bits, strict=True)}
        )

    def cells_with(self, sums: pl.DataFrame) -> pl.DataFrame:
        """The cells behind each row of `bit_sums`, for `Rows.of`."""
        width = 2 ** len(self.keys)
        names = [name.removesuffix("/0") for name in sums.columns if name.endswith("/0")]
        columns = {name: _side_by_side(sums, name, width) for name in names}
        missing = np.zeros(len(sums) * width)
        missing[::width] = sums["missing"].to_numpy()
        return self.cells(len(sums)).with_columns(
            **{"mass": columns["count"], **columns}, missing=missing
        )


def as_bits(inputs: Inputs) -> Bits | None:
    """None unless each label column is Boolean, an Enum of two, or numbers that may be 0 and 1."""
    keys, labels, fits = {}, {}, []
    for role, own in inputs.fields.items():
        dtype = pl.Boolean() if own.is_flag else own.column.dtype
        if not (own.is_label or own.is_flag):
            continue
        pair: list[Any] = [0, 1]
        if isinstance(dtype, pl.Enum) and len(dtype.categories) == 2:
            pair = dtype.categories.to_list()
        elif (dtype.is_integer() or dtype.is_float()) and inputs.options.positive in (None, 0, 1):
            fits.append((own.expr == 0) | (own.expr == 1))
        elif dtype != pl.Boolean:
            return None
        is_boolean = dtype == pl.Boolean
        keys[role] = (
            (~own.expr, own.expr) if is_boolean else (own.expr == pair[0], own.expr == pair[1])
        )
        labels[role] = pl.Series(pair).cast(dtype)
    is_alike = len({own.dtype for own in labels.values() if own.dtype == pl.Enum}) < 2
    if not (is_alike and 0 < len(keys) <= _MOST_COLUMNS):
        return None
    return Bits(keys, labels, pl.all_horizontal(fits) if fits else None)


def bit_sums(inputs: Inputs, bits: Bits, *, for_intervals: bool = True) -> dict[str, pl.Expr]:
    """`cell_sums` of every cell, side by side. Without intervals, the masses are enough."""
    sums = inputs.witnesses()
    masses = {} if inputs.mass is None else {"mass": inputs.mass}
    if for_intervals:
        masses |= weight_powers(inputs)
        sums["missing"] = inputs.size(~inputs.complete)
        if bits.fits is not None:
            sums["others"] = (~bits.fits).any()
    # A null label is in no cell anyway.
    known = [inputs[role].is_not_null() for role in inputs.required_roles if role not in bits.keys]
    for cell, matches in enumerate(product(*bits.keys.values())):
        inside = pl.all_horizontal(*matches, *known)
        if for_intervals or not masses:
            sums[f"count/{cell}"] = inputs.size(inside)
        sums |= {f"{name}/{cell}": pl.when(inside).then(own).sum() for name, own in masses.items()}
    return sums


def bit_masses(sums: pl.DataFrame, width: int) -> Array:
    """The mass of each cell of each row of `bit_sums`."""
    return _side_by_side(sums, "mass" if "mass/0" in sums else "count", width)


def _side_by_side(sums: pl.DataFrame, name: str, width: int) -> Array:
    values = np.empty(len(sums) * width)
    for cell in range(width):
        values[cell::width] = sums[f"{name}/{cell}"].to_numpy()
    return values
