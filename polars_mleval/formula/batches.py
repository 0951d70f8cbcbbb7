"""From a frame to batches of a model's rows, as arrays."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np
import polars as pl

from polars_mleval.formula.design import Design
from polars_mleval.formula.groups import Groups
from polars_mleval.inputs.columns import batches
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Inputs
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array, Segments, tally

_VALUES_A_BATCH = 1 << 22
_NUMERIC_ROLES = ("y", "weight", "count", "trials", "offset", "mass")


@dataclass(frozen=True, eq=False)
class Batch:
    """Complete rows of positive mass, group by group. The groups are in no order."""

    frame: pl.DataFrame
    values: list[Array]
    # The groups that occur, by number, and where each lies.
    ids: Array
    groups: Segments
    n_missing: Array

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def arrays(self) -> dict[str, Array]:
        present = set(self.frame.columns).intersection(_NUMERIC_ROLES)
        return {role: self.frame.get_column(role).to_numpy() for role in present}

    def get(self, role: str, default: float) -> Array | float:
        return self.arrays.get(role, default)

    @property
    def y(self) -> Array:
        return self.arrays["y"]

    @property
    def less_offset(self) -> Array:
        return self.y - self.arrays["offset"] if "offset" in self.arrays else self.y

    @property
    def prior(self) -> Array | float:
        """What each of the rows that a row stands for weighs."""
        return self.get("weight", 1) * self.get("trials", 1)

    @property
    def mass(self) -> Array | None:
        return self.arrays.get("mass")

    @cached_property
    def group(self) -> Array:
        """Each row's group. A single group's number is given once, and broadcasts."""
        return self.groups.spread(self.ids)

    def total(self, values: Array | float) -> Array:
        """The sum in each of all the groups."""
        totals = np.zeros(len(self.n_missing))
        whole = np.ndim(values) == 0
        totals[self.ids] = (
            self.groups.sizes * values if whole else self.groups.sum(np.asarray(values))
        )
        return totals


@dataclass(frozen=True, eq=False)
class Reader:
    """Turns frames into batches. It holds no rows, so it can travel to a worker."""

    design: Design
    # "y", and any of "weight", "count", "cluster", "offset" and "trials". A weight is a sampling
    # weight, whereas trials are a glm's prior weights, which divide a row's variance.
    inputs: Inputs
    groups: Groups

    def exprs(self, schema: pl.Schema) -> list[pl.Expr]:
        return [*self.groups.exprs, *self.design.exprs(schema), *self.inputs.exprs()]

    def read(self, frame: pl.LazyFrame | pl.DataFrame) -> Iterator[Batch]:
        selected = frame.lazy().select(self.exprs(frame.collect_schema()))
        if isinstance(frame, pl.DataFrame):
            return iter([self.batch(selected.collect(engine="in-memory"))])
        size = max(_VALUES_A_BATCH // (len(self.design.predictors) + 1), 10_000)
        return map(self.batch, batches(selected, size))

    def batch(self, rows: pl.DataFrame) -> Batch:
        inputs, n_missing = self.inputs.selected(), np.zeros(len(self.groups))
        inputs.verify(rows)
        keys = self.groups.names
        if holed := [
            column.name for column in rows if column.has_nulls() and column.name not in keys
        ]:
            # The fit finds a NaN among the rows that it keeps by its effect, at no cost.
            self.design.verify(rows)
            complete = rows.select(pl.all_horizontal(pl.col(holed).is_not_null())).to_series()
            lost, rows = rows.filter(~complete), rows.filter(complete)
            counts = (
                lost["count"].fill_null(1).to_numpy() if "count" in lost else np.ones(len(lost))
            )
            n_missing = tally(self._group_of(lost), counts, len(self.groups))
        if (mass := mass_of(inputs)) is not None:
            rows = rows.with_columns(mass=mass)
            if not rows["mass"].to_numpy().all():
                rows = rows.filter(pl.col("mass") > 0)
        if not keys:
            ids, groups = np.zeros(1, np.int64), Segments.of_sizes([len(rows)])
            return Batch(rows, self.design.encode(rows), ids, groups, n_missing)
        lists = rows.lazy().group_by(keys).agg(pl.all()).collect(engine="in-memory")
        ids, groups = self._group_of(lists), Segments.of_sizes(lists["y"].list.len().to_numpy())
        rows = pl.DataFrame([column.explode(empty_as_null=False) for column in lists.drop(keys)])
        if any(predictor.is_sum_coded for predictor in self.design.predictors):
            rows = rows.with_columns(group=np.repeat(ids, groups.sizes))
        return Batch(rows, self.design.encode(rows), ids, groups, n_missing)

    def _group_of(self, rows: pl.DataFrame) -> Array:
        found = self.groups.of(rows)
        if found.has_nulls():
            raise MlevalError("The frame gives other rows each time it is read. Collect it.")
        return found.to_numpy().astype(np.int64)


def mass_of(inputs: Inputs) -> pl.Expr | None:
    """What a row weighs in a fit; None where every row weighs 1."""
    factors = [inputs[role] for role in ("weight", "count", "trials") if role in inputs]
    return reduce(operator.mul, factors) if factors else None
