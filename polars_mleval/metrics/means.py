"""The reduction of a per-row loss to its mean."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_mleval.inputs.fields import Inputs, Kind
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.metrics.definition import Reduction


def counted(inputs: Inputs, values: pl.Expr) -> pl.Expr:
    """The values of the rows that count, and null for the others."""
    present = inputs.complete if inputs.mass is None else inputs.complete & (inputs.mass > 0)
    return pl.when(present).then(values)


def total(inputs: Inputs, values: pl.Expr) -> pl.Expr:
    return counted(inputs, values if inputs.mass is None else values * inputs.mass).sum()


def total_mass(inputs: Inputs) -> pl.Expr:
    return inputs.complete.sum() if inputs.mass is None else counted(inputs, inputs.mass).sum()


def cell_sums(inputs: Inputs) -> dict[str, pl.Expr]:
    """Aggregations that let `Rows.of` take a cell for the like rows in it."""
    count = inputs["count"].fill_null(1).sum() if "count" in inputs else pl.len().cast(pl.Float64)
    mass = count if inputs.mass is None else inputs.mass.sum()
    return {"count": count, "mass": mass, **inputs.witnesses()}


def merged(aggregates: pl.DataFrame, groups: Segments, name: str) -> Array:
    return groups.sum(aggregates[name].to_numpy())


@dataclass(frozen=True, eq=False)
class MeanLoss(Reduction[Array]):
    name: str
    kind: Kind
    loss: Callable[[Inputs], pl.Expr]

    def losses(self, rows: Rows) -> Array:
        return rows.values(self.loss(rows.inputs))

    def prepare(self, rows: Rows) -> Callable[[Array], Array]:
        losses, groups = self.losses(rows), rows.groups
        return lambda mass: np.divide(groups.sum(mass * losses), groups.sum(mass))

    def aggregations(self, inputs: Inputs) -> dict[str, pl.Expr] | None:
        sums = {self.name: total(inputs, self.loss(inputs)), "mass": total_mass(inputs)}
        return sums | inputs.witnesses()

    def merge(self, aggregates: pl.DataFrame, groups: Segments, inputs: Inputs) -> Array:
        return np.divide(merged(aggregates, groups, self.name), merged(aggregates, groups, "mass"))
