"""How often a class is predicted, how often that is right, and the F scores."""

from dataclasses import replace
from functools import partial

import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.metric import Parameter
from polars_mleval.inference.intervals import Exact, Scale
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.options import Average, Label, check_number
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.confusion_tables import Tables
from polars_mleval.metrics.labels import Rate, f_score, share, share_metric


class SelectionRate(Rate):
    """Over k classes, its average would always be 1 / k."""

    def check_average(self, average: Average) -> None:
        if average != "auto":
            raise MlevalError(
                f"{self.name} is for one class, and has no average. Leave out `average=`, and name "
                "the class with `positive=`."
            )

    def formula(self, summary: Tables) -> Array:
        summary.cells.classes.require_positive()
        return super().formula(summary)


SELECTION_RATE = SelectionRate(
    name="selection_rate",
    label="selection rate",
    of_counts=partial(share, "detection_prevalence"),
    trials=lambda counts: counts.tp + counts.fp + counts.fn + counts.tn,
    definition="The share of rows that are predicted positive",
    source="Barocas, Hardt and Narayanan (2023)",
    ideal=None,
    follows_prevalence=True,
)


@with_shared_parameters
def selection_rate(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The share of rows that are predicted positive.

    Parameters
    ----------
    predicted : str or Expr
        The predicted labels, or with `threshold` the scores.
    truth, positive, threshold, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 1, 1, 1, 0, 0, 0, 0], "flag": [1, 1, 1, 0, 1, 1, 0, 0]})
    >>> rows.select(ml.selection_rate("y", "flag")).item()
    0.625
    """
    return SELECTION_RATE(
        truth, predicted, positive=positive, threshold=threshold, weight=weight, count=count
    )


PRECISION = share_metric(
    "precision",
    label="precision",
    definition="tp / (tp + fp)",
    undefined="no row is predicted positive",
    counts_undefined_as_zero=True,
    follows_prevalence=True,
)


@with_shared_parameters
def precision(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The share of the positive predictions that are right: tp / (tp + fp).

    Parameters
    ----------
    predicted : str or Expr
        The predicted labels, or with `threshold` the scores.
    truth, positive, average, threshold, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where no row is predicted positive.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 1, 1, 1, 0, 0, 0, 0], "flag": [1, 1, 1, 0, 1, 1, 0, 0]})
    >>> rows.select(ml.precision("y", "flag")).item()
    0.6
    """
    return PRECISION(
        truth,
        predicted,
        positive=positive,
        average=average,
        threshold=threshold,
        weight=weight,
        count=count,
    )


NPV = share_metric(
    "npv",
    label="negative predictive value",
    definition="tn / (tn + fn)",
    undefined="no row is predicted negative",
    counts_undefined_as_zero=True,
    follows_prevalence=True,
)


@with_shared_parameters
def npv(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The share of the negative predictions that are right: tn / (tn + fn).

    Parameters
    ----------
    predicted : str or Expr
        The predicted labels, or with `threshold` the scores.
    truth, positive, average, threshold, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where no row is predicted negative.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 1, 1, 1, 0, 0, 0, 0], "flag": [1, 1, 1, 0, 1, 1, 0, 0]})
    >>> rows.select(ml.npv("y", "flag").round(3)).item()
    0.667
    """
    return NPV(
        truth,
        predicted,
        positive=positive,
        average=average,
        threshold=threshold,
        weight=weight,
        count=count,
    )


FBETA = Rate(
    name="fbeta",
    label="F-beta",
    of_counts=f_score,
    parameters=(Parameter("beta", 1.0, partial(check_number, low=0)),),
    definition="(1 + beta²) tp / ((1 + beta²) tp + beta² fn + fp)",
    undefined="no row is positive or predicted positive",
    source="van Rijsbergen (1979)",
    follows_prevalence=True,
)


@with_shared_parameters
def fbeta(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    beta: float = 1.0,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The harmonic mean of precision and recall, with recall `beta` times as important.

    Parameters
    ----------
    predicted : str or Expr
        The predicted labels, or with `threshold` the scores.
    beta : float, default 1
        Above 1 favours recall, and below 1 favours precision.
    truth, positive, average, threshold, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where no row is positive or predicted positive.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 1, 1, 1, 0, 0, 0, 0], "flag": [1, 1, 1, 0, 1, 1, 0, 0]})
    >>> rows.select(ml.fbeta("y", "flag", beta=2).round(3)).item()
    0.714
    """
    return FBETA.using(beta=beta)(
        truth,
        predicted,
        positive=positive,
        average=average,
        threshold=threshold,
        weight=weight,
        count=count,
    )


# F1 is 2J / (1 + J), and the Jaccard index J is a plain share.
_JACCARD = Scale("", lambda f: f / (2 - f), lambda f: 2 / (2 - f) ** 2, lambda j: 2 * j / (1 + j))
F1 = replace(
    FBETA,
    name="f1",
    label="F1",
    parameters=(),
    definition="2 tp / (2 tp + fp + fn)",
    trials=lambda counts: counts.tp + counts.fp + counts.fn,
    share_interval=Exact(_JACCARD),
)


@with_shared_parameters
def f1(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The harmonic mean of precision and recall: 2 tp / (2 tp + fp + fn).

    Parameters
    ----------
    predicted : str or Expr
        The predicted labels, or with `threshold` the scores.
    truth, positive, average, threshold, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where no row is positive or predicted positive.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 1, 1, 1, 0, 0, 0, 0], "flag": [1, 1, 1, 0, 1, 1, 0, 0]})
    >>> rows.select(ml.f1("y", "flag").round(3)).item()
    0.667
    """
    return F1(
        truth,
        predicted,
        positive=positive,
        average=average,
        threshold=threshold,
        weight=weight,
        count=count,
    )
