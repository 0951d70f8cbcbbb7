"""How closely predicted numbers follow the truth, whatever their scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.means import MeanMetric
from polars_mleval.engine.metric import Metric
from polars_mleval.engine.reduction import Reduction
from polars_mleval.inference.influence import Influence
from polars_mleval.inference.intervals import FISHER, Student
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.roles import (
    VALUES,
)
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, Segments, defined, tally
from polars_mleval.kernels.sorting import sorted_runs

_OF_A_CORRELATION: dict[str, Any] = {
    "roles": VALUES,
    "undefined": "the truth or the prediction is constant",
    "range": (-1, 1),
    "interval": Student(FISHER, usual_skewness=1.8),
    # Pooled, the folds' differing means would count as a negative correlation.
    "pools_over_folds": False,
}


def _correlation(left: Array, right: Array, product: Array) -> Array:
    """From two variances and their covariance."""
    return np.clip(defined(product / np.sqrt(left) / np.sqrt(right)), -1, 1)


PEARSON = MeanMetric(
    name="pearson",
    label="Pearson correlation",
    terms=lambda inputs: [inputs["truth"], inputs["predicted"]],
    covariances=((0, 0), (1, 1), (0, 1)),
    of_means=lambda *moments: _correlation(*moments[2:]),
    definition="The correlation of the truth and the prediction",
    source="Pearson (1896)",
    **_OF_A_CORRELATION,
)


@with_shared_parameters
def pearson(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """Pearson's correlation of the truth and the prediction.

    Parameters
    ----------
    predicted : str or Expr
        The predicted numbers.
    truth, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where either is constant.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 2, 3, 4], "forecast": [10, 30, 20, 40]})
    >>> rows.select(ml.pearson("y", "forecast").round(3)).item()
    0.8
    """
    return PEARSON(truth, predicted, weight=weight, count=count)


@dataclass(frozen=True, eq=False)
class Ties:
    """The runs of equal values in a column, in order within each group."""

    of_row: Array
    runs: Segments

    @classmethod
    def of(cls, values: Array, groups: Segments) -> "Ties":
        order, ends = sorted_runs(values, groups)
        of_row = np.empty(len(values), np.int64)
        of_row[order] = np.cumsum(ends) - ends
        return cls(of_row, groups.keeping(np.flatnonzero(ends)))

    def balance(self, amounts: Array) -> Array:
        """For each row, the amounts before it less those after it. Masses give a centred rank."""
        own = tally(self.of_row, amounts, int(self.runs.offsets[-1]))
        balance = 2 * self.runs.cumsum(own) - own - self.runs.spread(self.runs.sum(own))
        return np.asarray(balance.take(self.of_row, axis=-1))


@dataclass(frozen=True, eq=False)
class Ranks:
    """The truth's and the prediction's, with the sums of their squares and of their product."""

    ties: Sequence[Ties]
    ranks: Sequence[Array]
    squares: Sequence[Array]
    product: Array


@dataclass(frozen=True)
class RankReduction(Reduction[Ranks]):
    def prepare(self, rows: Rows) -> Callable[[Array], Ranks]:
        groups = rows.groups
        ties = [Ties.of(rows.values(role), groups) for role in ("truth", "predicted")]

        def weigh(mass: Array) -> Ranks:
            left, right = both = [own.balance(mass) for own in ties]
            squares = [groups.dot(mass * own, own) for own in both]
            return Ranks(ties, both, squares, groups.dot(mass * left, right))

        return weigh


class RankCorrelation(Metric[Ranks]):
    @property
    def reduction(self) -> Reduction[Ranks]:
        return RankReduction()

    def formula(self, summary: Ranks) -> Array:
        return _correlation(summary.squares[0], summary.squares[1], summary.product)

    def influence(self, summary: Ranks, rows: Rows) -> Influence:
        """A row counts in the sums itself, and also moves the rank of every other row."""
        spread = rows.groups.spread
        value, scales = (
            spread(self.formula(summary)),
            [spread(own**-0.5) for own in summary.squares],
        )
        left, right = (own * scale for own, scale in zip(summary.ranks, scales, strict=True))
        values = left * right - value / 2 * (left * left + right * right)
        residuals = right - value * left, left - value * right
        for ties, scale, residual in zip(summary.ties, scales, residuals, strict=True):
            values -= scale * ties.balance(rows.mass * residual)
        return Influence(values)


SPEARMAN = RankCorrelation(
    name="spearman",
    label="Spearman correlation",
    definition="The correlation of the two columns' ranks; ties share their mean rank",
    source="Spearman (1904)",
    **_OF_A_CORRELATION,
)


@with_shared_parameters
def spearman(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """Spearman's correlation: that of the ranks, with ties at their mean rank.

    Parameters
    ----------
    predicted : str or Expr
        The predicted numbers.
    truth, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where the truth or the prediction is constant.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 2, 3, 4], "forecast": [10, 30, 20, 900]})
    >>> rows.select(ml.spearman("y", "forecast").round(3)).item()
    0.8
    """
    return SPEARMAN(truth, predicted, weight=weight, count=count)
