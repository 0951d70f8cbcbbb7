"""What a metric is: a reduction of rows to a summary, and a formula over that summary."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import numpy as np
import polars as pl

from polars_mleval.inputs.fields import Inputs, Kind
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, Segments

S = TypeVar("S")

IntervalMethod: TypeAlias = Literal[
    "share",
    "f1",
    "table",
    "delong",
    "average_precision",
    "mean",
    "positive_mean",
    "r2",
    "median",
    "wald",
    "deviation",
    "bootstrap",
    "none",
]


class Reduction(ABC, Generic[S]):
    """Turns rows into a summary that holds every group."""

    kind: Kind

    @abstractmethod
    def prepare(self, rows: Rows) -> Callable[[Array], S]:
        """Do all that does not depend on the rows' masses, which the bootstrap varies."""

    def summarise(self, rows: Rows) -> S:
        return self.prepare(rows)(rows.mass)

    def aggregations(self, inputs: Inputs) -> dict[str, pl.Expr] | None:
        """Polars aggregations that stream and merge, or None where the rows are needed."""
        return None

    def merge(self, aggregates: pl.DataFrame, groups: Segments, inputs: Inputs) -> S:
        """The summary from `aggregations`, of which a group has one row a partition."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Metric(Generic[S]):
    name: str
    label: str
    reduction: Reduction[S]
    formula: Callable[[S], Array]
    definition: str
    undefined: str
    source: str
    range: tuple[float, float] = (0, 1)
    ideal: float = 1
    interval: IntervalMethod = "bootstrap"
    # For interval methods that work on another quantity: that quantity, or the map from it.
    # For "deviation", the distance between two summaries.
    basis: Any = None

    @property
    def kind(self) -> Kind:
        return self.reduction.kind

    @property
    def direction(self) -> str:
        if self.ideal in self.range:
            return "higher" if self.ideal == self.range[1] else "lower"
        return f"nearer {self.ideal:g}"

    @property
    def is_mean(self) -> bool:
        """Whether it is the mean of a value that each row has alone."""
        return self.name == "accuracy" or ("mean" in self.interval and self.name != "rmse")

    def value(self, summary: S) -> Array:
        """One value a group, NaN where it is undefined."""
        with np.errstate(all="ignore"):
            return defined(self.formula(summary))

    def note(self, values: Array, n: Array) -> tuple[Array, str]:
        """Where a group has rows and still no value, and why."""
        return np.isnan(values) & (n > 0), f"no {self.name}: {self.undefined}"


def defined(values: Array) -> Array:
    return np.where(np.isfinite(values), values, np.nan)
