"""What the metrics of predicted labels share, and the plainest of them: accuracy."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.metric import Metric
from polars_mleval.engine.reduction import Reduction
from polars_mleval.inference.influence import Influence
from polars_mleval.inference.intervals import Exact, IntervalMethod, Score
from polars_mleval.inference.paired import McNemar
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.options import Average, Label
from polars_mleval.inputs.roles import LABELS, Roles
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.confusion_tables import Counts, Slopes, Tables
from polars_mleval.metrics.table_reductions import (
    TABLES,
    AgreementReduction,
    PositiveTableReduction,
)

# A share is (hits, trials).
Share: TypeAlias = Callable[[Counts], tuple[Array, Array]]

SHARES: dict[str, Share] = {
    "sensitivity": lambda c: (c.tp, c.tp + c.fn),
    "specificity": lambda c: (c.tn, c.tn + c.fp),
    "false_positive_rate": lambda c: (c.fp, c.tn + c.fp),
    "false_negative_rate": lambda c: (c.fn, c.tp + c.fn),
    "precision": lambda c: (c.tp, c.tp + c.fp),
    "npv": lambda c: (c.tn, c.tn + c.fn),
    "prevalence": lambda c: (c.tp + c.fn, c.tp + c.fn + c.fp + c.tn),
    "detection_rate": lambda c: (c.tp, c.tp + c.fn + c.fp + c.tn),
    "detection_prevalence": lambda c: (c.tp + c.fp, c.tp + c.fn + c.fp + c.tn),
}

# One row of each outcome, in the order of 2 * truth + predicted.
_EACH_OUTCOME = Counts(tn=np.eye(4)[0], fp=np.eye(4)[1], fn=np.eye(4)[2], tp=np.eye(4)[3])


def share(name: str, counts: Counts) -> Array:
    return np.divide(*SHARES[name](counts))


def f_score(counts: Counts, beta: float = 1.0) -> Array:
    hits = (1 + beta**2) * counts.tp
    return hits / (hits + beta**2 * counts.fn + counts.fp)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class TableMetric(Metric[Tables]):
    roles: Roles = LABELS
    interval: IntervalMethod | None = field(default_factory=Score)

    @property
    def reduction(self) -> Reduction[Tables]:
        return TABLES


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Rate(TableMetric):
    """Arithmetic on one class's counts against the rest, or its average over the classes."""

    of_counts: Callable[..., Array]
    # If it is a share of some rows, or a rising function of one: the sum of those rows' counts,
    # and the interval for it.
    trials: Callable[[Counts], Array] | None = None
    share_interval: Exact = field(default_factory=Exact)
    # A class that is never (or always) predicted must not flatter an average by leaving it.
    counts_undefined_as_zero: bool = False

    @property
    def reduction(self) -> Reduction[Tables]:
        return PositiveTableReduction()

    def formula(self, summary: Tables) -> Array:
        rate = partial(self.of_counts, **self.settings)
        return summary.rate(rate, zero_if_undefined=self.counts_undefined_as_zero)

    def average_of(self, summary: Tables) -> str | None:
        return None if summary.scope == "positive" else summary.scope

    def interval_for(self, summary: Tables) -> IntervalMethod | None:
        is_share = self.trials is not None and summary.scope == "positive"
        return self.share_interval if is_share else self.interval

    def influence(self, summary: Tables, rows: Rows) -> Influence:
        slopes = summary.rate_slopes(partial(self.of_counts, **self.settings), self.value(summary))
        stratum, cells = None, summary.cells
        if self.trials is not None and summary.scope == "positive" and len(cells.positive_slot):
            positive = cells.classes.labels.index(cells.classes.positive)
            is_trial = self.trials(_EACH_OUTCOME) > 0
            stratum = is_trial.take(
                np.uint8(2) * (cells.truth == positive) + (cells.predicted == positive)
            )
        influence = slopes.influence(summary, rows, stratum)
        return replace(influence, strata=(None,)) if summary.scope == "micro" else influence


def share_metric(kind: str, **description: Any) -> Rate:
    """The metric for one of `SHARES`, under its name."""
    description = {"name": kind, "source": "Altman and Bland (1994)", **description}
    return Rate(of_counts=partial(share, kind), trials=lambda c: SHARES[kind](c)[1], **description)


class Accuracy(TableMetric):
    @property
    def reduction(self) -> Reduction[Tables]:
        return AgreementReduction()

    def formula(self, summary: Tables) -> Array:
        return summary.correct / summary.total

    def influence(self, summary: Tables, rows: Rows) -> Influence:
        each = np.repeat(1 / summary.total, summary.slots.sizes)
        of_truth = -each * summary.slots.spread(self.formula(summary))
        influence = Slopes(each, of_truth, np.zeros(len(each))).influence(summary, rows)
        # It is a share of all rows, however rare a class is.
        return replace(influence, strata=(None,))


def no_information_rate(tables: Tables) -> Array:
    return tables.slots.max(tables.actual) / tables.total


ACCURACY = Accuracy(
    name="accuracy",
    label="accuracy",
    definition="The share of rows whose class is predicted correctly",
    source="Kuhn and Johnson (2013)",
    interval=Exact(),
    paired_test=McNemar(),
    is_mean=True,
    follows_prevalence=True,
)


@with_shared_parameters
def accuracy(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The share of rows whose class is predicted correctly.

    Parameters
    ----------
    predicted : str or Expr
        The predicted labels, or with `threshold` the scores.
    truth, positive, average, threshold, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 1, 1, 1, 0, 0, 0, 0], "flag": [1, 1, 1, 0, 1, 1, 0, 0]})
    >>> rows.select(ml.accuracy("y", "flag")).item()
    0.625
    """
    return ACCURACY(
        truth,
        predicted,
        positive=positive,
        average=average,
        threshold=threshold,
        weight=weight,
        count=count,
    )
