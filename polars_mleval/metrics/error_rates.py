"""How often each kind of error is made, and the likelihood ratios that follow."""

import math
from typing import Any

import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inference.intervals import LOG, Student
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.options import Average, Label
from polars_mleval.metrics.labels import Rate, share, share_metric

FALSE_POSITIVE_RATE = share_metric(
    "false_positive_rate",
    label="false positive rate",
    definition="fp / (fp + tn)",
    undefined="no row is negative",
    ideal=0,
)


@with_shared_parameters
def false_positive_rate(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The share of the negatives that are predicted positive: fp / (fp + tn).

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
    >>> rows.select(ml.false_positive_rate("y", "flag")).item()
    0.5
    """
    return FALSE_POSITIVE_RATE(
        truth,
        predicted,
        positive=positive,
        average=average,
        threshold=threshold,
        weight=weight,
        count=count,
    )


FALSE_NEGATIVE_RATE = share_metric(
    "false_negative_rate",
    label="false negative rate",
    definition="fn / (fn + tp)",
    undefined="no row is positive",
    ideal=0,
)


@with_shared_parameters
def false_negative_rate(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The share of the positives that are missed: fn / (fn + tp).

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
    >>> rows.select(ml.false_negative_rate("y", "flag")).item()
    0.25
    """
    return FALSE_NEGATIVE_RATE(
        truth,
        predicted,
        positive=positive,
        average=average,
        threshold=threshold,
        weight=weight,
        count=count,
    )


def _likelihood_ratio(side: str, of_positives: str, of_negatives: str, **description: Any) -> Rate:
    return Rate(
        name=f"{side}_likelihood_ratio",
        label=f"{side} likelihood ratio",
        of_counts=lambda counts: share(of_positives, counts) / share(of_negatives, counts),
        source="Simel, Samsa and Matchar (1991)",
        range=(0, math.inf),
        interval=Student(LOG, allows_for_tails=False),
        **description,
    )


POSITIVE_LIKELIHOOD_RATIO = _likelihood_ratio(
    "positive",
    "sensitivity",
    "false_positive_rate",
    definition="sensitivity / (1 - specificity)",
    undefined="no row is positive, or none is a false positive",
    ideal=math.inf,
)


@with_shared_parameters
def positive_likelihood_ratio(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """What a positive prediction multiplies the odds by: sensitivity / (1 - specificity).

    Parameters
    ----------
    predicted : str or Expr
        The predicted labels, or with `threshold` the scores.
    truth, positive, average, threshold, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where no row is positive, or none is a false positive.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 1, 1, 1, 0, 0, 0, 0], "flag": [1, 1, 1, 0, 1, 1, 0, 0]})
    >>> rows.select(ml.positive_likelihood_ratio("y", "flag")).item()
    1.5
    """
    return POSITIVE_LIKELIHOOD_RATIO(
        truth,
        predicted,
        positive=positive,
        average=average,
        threshold=threshold,
        weight=weight,
        count=count,
    )


NEGATIVE_LIKELIHOOD_RATIO = _likelihood_ratio(
    "negative",
    "false_negative_rate",
    "specificity",
    definition="(1 - sensitivity) / specificity",
    undefined="no row is positive, or none is a true negative",
    ideal=0,
)


@with_shared_parameters
def negative_likelihood_ratio(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """What a negative prediction multiplies the odds by: (1 - sensitivity) / specificity.

    Parameters
    ----------
    predicted : str or Expr
        The predicted labels, or with `threshold` the scores.
    truth, positive, average, threshold, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where no row is positive, or none is a true negative.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 1, 1, 1, 0, 0, 0, 0], "flag": [1, 1, 1, 0, 1, 1, 0, 0]})
    >>> rows.select(ml.negative_likelihood_ratio("y", "flag")).item()
    0.5
    """
    return NEGATIVE_LIKELIHOOD_RATIO(
        truth,
        predicted,
        positive=positive,
        average=average,
        threshold=threshold,
        weight=weight,
        count=count,
    )
