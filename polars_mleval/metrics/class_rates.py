"""How often the rows of a true class are predicted correctly."""

from dataclasses import replace

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.reduction import Reduction
from polars_mleval.inference.influence import Influence
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.options import Average, Label
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.confusion_tables import Tables
from polars_mleval.metrics.labels import Rate, share, share_metric
from polars_mleval.metrics.table_reductions import TABLES

SENSITIVITY = share_metric(
    "sensitivity", label="sensitivity", definition="tp / (tp + fn)", undefined="no row is positive"
)


@with_shared_parameters
def sensitivity(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The share of the positives that are predicted positive: tp / (tp + fn).

    Parameters
    ----------
    predicted : str or Expr
        The predicted labels, or with `threshold` the scores.
    truth, positive, average, threshold, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where no row is positive.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 1, 1, 1, 0, 0, 0, 0], "flag": [1, 1, 1, 0, 1, 1, 0, 0]})
    >>> rows.select(ml.sensitivity("y", "flag")).item()
    0.75
    """
    return SENSITIVITY(
        truth,
        predicted,
        positive=positive,
        average=average,
        threshold=threshold,
        weight=weight,
        count=count,
    )


RECALL = replace(SENSITIVITY, name="recall", label="recall")


@with_shared_parameters
def recall(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """Another name for `sensitivity`: tp / (tp + fn).

    Parameters
    ----------
    predicted : str or Expr
        The predicted labels, or with `threshold` the scores.
    truth, positive, average, threshold, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where no row is positive.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 1, 1, 1, 0, 0, 0, 0], "flag": [1, 1, 1, 0, 1, 1, 0, 0]})
    >>> rows.select(ml.recall("y", "flag")).item()
    0.75
    """
    return RECALL(
        truth,
        predicted,
        positive=positive,
        average=average,
        threshold=threshold,
        weight=weight,
        count=count,
    )


SPECIFICITY = share_metric(
    "specificity", label="specificity", definition="tn / (tn + fp)", undefined="no row is negative"
)


@with_shared_parameters
def specificity(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The share of the negatives that are predicted negative: tn / (tn + fp).

    Parameters
    ----------
    predicted : str or Expr
        The predicted labels, or with `threshold` the scores.
    truth, positive, average, threshold, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where no row is negative.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 1, 1, 1, 0, 0, 0, 0], "flag": [1, 1, 1, 0, 1, 1, 0, 0]})
    >>> rows.select(ml.specificity("y", "flag")).item()
    0.5
    """
    return SPECIFICITY(
        truth,
        predicted,
        positive=positive,
        average=average,
        threshold=threshold,
        weight=weight,
        count=count,
    )


class BalancedAccuracy(Rate):
    """For one class against the rest, or else the mean recall of the classes."""

    @property
    def reduction(self) -> Reduction[Tables]:
        return TABLES

    @staticmethod
    def _is_of_one_class(tables: Tables) -> bool:
        has_positive = tables.cells.classes.positive is not None
        per_class = tables.cells.options.average == "per_class"
        return per_class or (has_positive and tables.scope == "positive")

    def average_of(self, summary: Tables) -> str | None:
        return None

    def formula(self, summary: Tables) -> Array:
        if self._is_of_one_class(summary):
            return super().formula(summary)
        recall = SENSITIVITY.formula(replace(summary, average="macro"))
        return np.where(summary.slots.sum(summary.actual > 0) > 1, recall, np.nan)

    def influence(self, summary: Tables, rows: Rows) -> Influence:
        if self._is_of_one_class(summary):
            return super().influence(summary, rows)
        return SENSITIVITY.influence(replace(summary, average="macro"), rows)


BALANCED_ACCURACY = BalancedAccuracy(
    name="balanced_accuracy",
    label="balanced accuracy",
    of_counts=lambda counts: (share("sensitivity", counts) + share("specificity", counts)) / 2,
    definition="(sensitivity + specificity) / 2 for one class; otherwise the mean recall of the "
    "classes",
    undefined="the truth has only one class",
    source="Brodersen et al. (2010)",
)


@with_shared_parameters
def balanced_accuracy(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The mean of sensitivity and specificity; without a positive class, the classes' mean recall.

    Parameters
    ----------
    predicted : str or Expr
        The predicted labels, or with `threshold` the scores.
    truth, positive, average, threshold, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where the truth has only one class.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 1, 1, 1, 0, 0, 0, 0], "flag": [1, 1, 1, 0, 1, 1, 0, 0]})
    >>> rows.select(ml.balanced_accuracy("y", "flag")).item()
    0.625
    """
    return BALANCED_ACCURACY(
        truth,
        predicted,
        positive=positive,
        average=average,
        threshold=threshold,
        weight=weight,
        count=count,
    )
