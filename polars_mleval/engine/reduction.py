"""How rows become a summary, from which a metric's formula takes its value."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, Self, TypeVar

import polars as pl

from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array

S = TypeVar("S")


class Reduction(ABC, Generic[S]):
    """Turns rows into a summary that holds every group. Equal reductions share their work."""

    # Whether cells can stand for their rows, so that it streams and runs on partitions.
    merges = False
    # Whether such a cell needs `cell_sums`, and not only its labels and its size.
    has_sums = True

    def units(self, models: Sequence[Rows]) -> Sequence[Rows]:
        """Each model's rows as what this reduction counts, such as queries. They still line up."""
        return models

    def prepared_units(self, models: Sequence[Rows], *, resampled: bool = False) -> Sequence[Rows]:
        units = self.units(models)
        return units if resampled else self.condensed(units)

    def condensed(self, models: Sequence[Rows]) -> Sequence[Rows]:
        """The same units with like ones merged, where that is quicker. They cannot be resampled."""
        return models

    @abstractmethod
    def prepare(self, rows: Rows) -> Callable[[Array], S]:
        """Do all that does not depend on the rows' masses, which the bootstrap varies."""

    def summarise(self, rows: Rows) -> S:
        return self.prepare(rows)(rows.mass)

    @classmethod
    def summarise_each(cls, reductions: Sequence[Self], rows: Rows) -> list[S]:
        """Several reductions of this kind, which may share one pass over the rows."""
        return [own.summarise(rows) for own in reductions]

    def cell_keys(self, inputs: Inputs) -> dict[str, pl.Expr]:
        """What the rows of a cell must share, besides their labels."""
        return {}

    def cell_steps(self, inputs: Inputs) -> dict[str, pl.Expr]:
        """Columns to compute before the grouping, which `cell_sums` finds in `inputs.stored`."""
        return {}

    def cell_sums(self, inputs: Inputs) -> dict[str, pl.Expr]:
        """The aggregations that `prepare` finds in its rows where `rows.are_cells`."""
        return {}

    def streams(self, inputs: Inputs) -> bool:
        """Whether polars can compute `cell_sums` without holding a cell's rows."""
        return True

    def aggregations(self, inputs: Inputs) -> dict[str, pl.Expr] | None:
        """For an expression: polars aggregations of a group, or None where its rows are needed."""
        return None

    def of_aggregates(self, aggregates: pl.DataFrame, inputs: Inputs) -> S:
        """The summary from `aggregations`, of which each group has one row."""
        raise NotImplementedError
