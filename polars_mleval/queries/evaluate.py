"""Any list of metrics, each with an interval."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.inference.bootstrap import bootstrap
from polars_mleval.inference.intervals import Interval, closed_form
from polars_mleval.inference.resampling import Method, Plan
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Inputs, IntoScores, Kind
from polars_mleval.inputs.options import Average, Label, Options
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import FrameT, Result, Source, notes, repeated, stacked
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.aggregation import check_average
from polars_mleval.metrics.definition import Metric, defined
from polars_mleval.metrics.registry import metrics_named
from polars_mleval.queries.results import NO_ROWS, SIZES, floats

_SCHEMA = {
    "metric": pl.String,
    **floats("estimate", "low", "high"),
    "method": pl.String,
    **SIZES,
    "note": pl.String,
}
NO_BOUND = "no interval: a sample's largest error does not bound those to come"


def evaluate(
    frame: FrameT,
    truth: IntoColumn,
    metrics: str | Sequence[str],
    *,
    predicted: IntoColumn | None = None,
    score: IntoScores | None = None,
    by: IntoColumns = None,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    beta: float = 1.0,
    quantile: float = 0.5,
    bins: int = 10,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    method: Method = "auto",
    resamples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
) -> FrameT:
    """One row for each metric in each group: its estimate, an interval, and the `method` used.

    Label and regression metrics read `predicted`, and ranking and probability metrics `score`.
    With `threshold`, label metrics read `score >= threshold`. An interval is closed-form where
    there is a good one. Otherwise, and with `weight`, `cluster` or `method="bootstrap"`, it is a
    seeded bootstrap. `cluster` names the customer or patient whose rows are resampled together.

    >>> result = ml.datasets.pima_predictions().mleval.evaluate(
    ...     "observed", ["roc_auc", "f1"], score="probability", threshold=0.5, positive="pos"
    ... )
    >>> result.select("metric", pl.col("estimate", "low", "high").round(2), "method").rows()
    [('roc_auc', 0.84, 0.75, 0.93, 'DeLong'), ('f1', 0.64, 0.46, 0.79, 'exact')]
    """
    chosen, plan = metrics_named(metrics), Plan(confidence, resamples, seed, method)
    options = Options(positive, average, threshold, beta, quantile, bins)
    source = Source(frame, by)
    parts: dict[Kind, Inputs] = {}
    for metric in chosen:
        check_average(metric, options)
        if metric.kind not in parts:
            column = _column_for(metric, predicted, score, threshold)
            own = options if metric.kind == "labels" else replace(options, threshold=None)
            parts[metric.kind] = source.inputs(
                metric.kind, truth, column, own, weight=weight, count=count, cluster=cluster
            )

    def compute(rows: Rows) -> Result:
        results: dict[Metric[Any], Result] = {}
        for index, (kind, inputs) in enumerate(parts.items()):
            alike = [metric for metric in chosen if metric.kind == kind]
            results |= zip(alike, _evaluated(alike, rows.part(index, inputs), plan), strict=True)
        return stacked([results[metric] for metric in chosen], _SCHEMA, len(rows.groups))

    result = source.from_rows(Inputs.joint(list(parts.values())), compute, _SCHEMA)
    return source.deliver(result, _SCHEMA, frame)


def _column_for(
    metric: Metric[Any],
    predicted: IntoColumn | None,
    score: IntoScores | None,
    threshold: float | None,
) -> IntoScores:
    if metric.kind in ("scores", "probabilities"):
        if score is None:
            raise MlevalError(f"{metric.name} needs `score=`.")
        return score
    if metric.kind == "labels" and threshold is not None and score is not None:
        if predicted is not None:
            raise MlevalError("Pass `predicted=` or `threshold=`, not both: each gives the labels.")
        return score
    if predicted is None:
        otherwise = ", or `score=` and `threshold=`" if metric.kind == "labels" else ""
        raise MlevalError(f"{metric.name} needs `predicted=`{otherwise}.")
    return predicted


def _evaluated(metrics: Sequence[Metric[Any]], rows: Rows, plan: Plan) -> list[Result]:
    reductions = dict.fromkeys(metric.reduction for metric in metrics)
    summaries = {reduction: reduction.summarise(rows) for reduction in reductions}
    estimates = {metric: metric.value(summaries[metric.reduction]) for metric in metrics}
    intervals: dict[Metric[Any], Interval] = {}
    for metric in metrics:
        if metric.interval == "none":
            unknown = np.full(len(rows.groups), np.nan)
            intervals[metric] = Interval(unknown, unknown, "none")
        elif plan.allows_closed_form(rows) and (
            interval := closed_form(metric, rows, summaries[metric.reduction], plan.confidence)
        ):
            intervals[metric] = interval
    if rest := [metric for metric in metrics if metric not in intervals]:
        resampled = bootstrap(rest, [estimates[metric] for metric in rest], rows, plan)
        intervals |= zip(rest, resampled, strict=True)
    return [_result(metric, rows, estimates[metric], intervals[metric]) for metric in metrics]


def _result(metric: Metric[Any], rows: Rows, estimate: Array, interval: Interval) -> Result:
    size, exists = len(estimate), ~np.isnan(estimate)
    known = exists & (defined(interval.low) < defined(interval.high))
    why = (
        NO_BOUND
        if metric.interval == "none"
        else "no interval: too few rows, or too little variation"
    )
    reasons = [(rows.n == 0, NO_ROWS), metric.note(estimate, rows.n), (exists & ~known, why)]
    method = interval.method
    return Result(
        {
            "metric": repeated(metric.name, size),
            "estimate": estimate,
            "low": np.where(known, interval.low, np.nan),
            "high": np.where(known, interval.high, np.nan),
            "method": repeated(method, size) if isinstance(method, str) else method,
            "n": rows.n,
            "n_missing": rows.n_missing,
            "note": notes(size, reasons),
        }
    )
