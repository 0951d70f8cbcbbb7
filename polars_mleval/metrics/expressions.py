"""The public expressions: one typed function a metric."""

from functools import partial
from typing import Literal, Protocol, TypeVar, get_args

import polars as pl

from polars_mleval.engine.expression import aggregate
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.options import Average, Label, check_choice
from polars_mleval.inputs.options import Options as _Options
from polars_mleval.metrics.registry import METRICS

Options = partial(_Options, sees_all_rows=False)
F = TypeVar("F")
Weighting = Literal["plain", "linear", "quadratic"]

_ARGUMENTS = {
    "labels": "`positive` names the positive class, `average` combines several classes, and with "
    "`threshold` the prediction is a score.",
    "scores": "`score` is one column, or a mapping from class to column. `positive` names the "
    "positive class, and `average` combines several classes.",
    "probabilities": "`probability` is the positive class's column, or a mapping from class to "
    "column.",
    "values": "Both columns are numbers.",
}


def _documented(name: str, function: F) -> F:
    metric = METRICS[name]
    low, high = metric.range
    documentation = (
        f"{metric.heading}, as an aggregating expression.\n\n{metric.definition}.\n\n"
        f"It runs from {low:g} to {high:g}, {metric.direction} is better, and it is null where "
        f"{metric.undefined}. Source: {metric.source}.\n\n{_ARGUMENTS[metric.kind]} `weight` is a "
        "row's importance and `count` the number of rows it stands for. Rows with a null are "
        "left out."
    )
    for attribute, value in [
        ("__name__", name),
        ("__qualname__", name),
        ("__doc__", documentation),
    ]:
        setattr(function, attribute, value)
    return function


class LabelExpression(Protocol):
    def __call__(
        self,
        truth: IntoColumn,
        predicted: IntoColumn,
        *,
        positive: Label | None = None,
        average: Average = "auto",
        threshold: float | None = None,
        weight: IntoColumn | None = None,
        count: IntoColumn | None = None,
    ) -> pl.Expr: ...


def _of_labels(name: str) -> LabelExpression:
    def expression(
        truth: IntoColumn,
        predicted: IntoColumn,
        *,
        positive: Label | None = None,
        average: Average = "auto",
        threshold: float | None = None,
        weight: IntoColumn | None = None,
        count: IntoColumn | None = None,
    ) -> pl.Expr:
        options = Options(positive, average, threshold)
        return aggregate(METRICS[name], truth, predicted, options, weight=weight, count=count)

    return _documented(name, expression)


class RankingExpression(Protocol):
    def __call__(
        self,
        truth: IntoColumn,
        score: IntoScores,
        *,
        positive: Label | None = None,
        average: Average = "auto",
        weight: IntoColumn | None = None,
        count: IntoColumn | None = None,
    ) -> pl.Expr: ...


def _of_scores(name: str) -> RankingExpression:
    def expression(
        truth: IntoColumn,
        score: IntoScores,
        *,
        positive: Label | None = None,
        average: Average = "auto",
        weight: IntoColumn | None = None,
        count: IntoColumn | None = None,
    ) -> pl.Expr:
        options = Options(positive, average)
        return aggregate(METRICS[name], truth, score, options, weight=weight, count=count)

    return _documented(name, expression)


class ProbabilityExpression(Protocol):
    def __call__(
        self,
        truth: IntoColumn,
        probability: IntoScores,
        *,
        positive: Label | None = None,
        weight: IntoColumn | None = None,
        count: IntoColumn | None = None,
    ) -> pl.Expr: ...


def _of_probabilities(name: str) -> ProbabilityExpression:
    def expression(
        truth: IntoColumn,
        probability: IntoScores,
        *,
        positive: Label | None = None,
        weight: IntoColumn | None = None,
        count: IntoColumn | None = None,
    ) -> pl.Expr:
        options = Options(positive)
        return aggregate(METRICS[name], truth, probability, options, weight=weight, count=count)

    return _documented(name, expression)


class RegressionExpression(Protocol):
    def __call__(
        self,
        truth: IntoColumn,
        predicted: IntoColumn,
        *,
        weight: IntoColumn | None = None,
        count: IntoColumn | None = None,
    ) -> pl.Expr: ...


def _of_values(name: str) -> RegressionExpression:
    def expression(
        truth: IntoColumn,
        predicted: IntoColumn,
        *,
        weight: IntoColumn | None = None,
        count: IntoColumn | None = None,
    ) -> pl.Expr:
        return aggregate(METRICS[name], truth, predicted, Options(), weight=weight, count=count)

    return _documented(name, expression)


accuracy = _of_labels("accuracy")
balanced_accuracy = _of_labels("balanced_accuracy")
sensitivity = _of_labels("sensitivity")
recall = _of_labels("recall")
specificity = _of_labels("specificity")
precision = _of_labels("precision")
npv = _of_labels("npv")
f1 = _of_labels("f1")
mcc = _of_labels("mcc")

roc_auc = _of_scores("roc_auc")
average_precision = _of_scores("average_precision")
gini = _of_scores("gini")
ks = _of_scores("ks")

log_loss = _of_probabilities("log_loss")
brier = _of_probabilities("brier")
calibration_slope = _of_probabilities("calibration_slope")
calibration_intercept = _of_probabilities("calibration_intercept")

mse = _of_values("mse")
rmse = _of_values("rmse")
mae = _of_values("mae")
median_ae = _of_values("median_ae")
max_error = _of_values("max_error")
mape = _of_values("mape")
bias = _of_values("bias")
r2 = _of_values("r2")


def _in_table(function: F) -> F:
    return _documented(function.__name__, function)  # type: ignore[attr-defined]


@_in_table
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
    options = Options(positive, average, threshold)
    return aggregate(
        METRICS["fbeta"].using(beta=beta), truth, predicted, options, weight=weight, count=count
    )


@_in_table
def kappa(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weighting: Weighting = "plain",
    positive: Label | None = None,
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    check_choice("weighting", weighting, get_args(Weighting))
    metric = METRICS["kappa" if weighting == "plain" else f"kappa_{weighting}"]
    options = Options(positive, threshold=threshold)
    return aggregate(metric, truth, predicted, options, weight=weight, count=count).alias("kappa")


@_in_table
def ece(
    truth: IntoColumn,
    probability: IntoScores,
    *,
    bins: int = 10,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    options = Options(positive)
    return aggregate(
        METRICS["ece"].using(bins=bins), truth, probability, options, weight=weight, count=count
    )


@_in_table
def pinball(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    quantile: float = 0.5,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    options = Options()
    return aggregate(
        METRICS["pinball"].using(quantile=quantile),
        truth,
        predicted,
        options,
        weight=weight,
        count=count,
    )
