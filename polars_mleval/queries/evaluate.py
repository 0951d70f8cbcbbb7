"""Any list of metrics, each with an interval."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.estimates import Estimate, Measurement
from polars_mleval.engine.estimation import estimate
from polars_mleval.engine.job import Request
from polars_mleval.engine.metric import Metric
from polars_mleval.engine.notes import note_column
from polars_mleval.inference.resampling import Method, Plan
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.options import Average, Label, Options
from polars_mleval.inputs.outputs import Result, repeated, stacked
from polars_mleval.inputs.roles import IntoPrediction
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.metrics.registry import IntoMetrics, metrics_named
from polars_mleval.queries.results import SIZES, floats

_SCHEMA = {
    "metric": pl.String,
    **SIZES,
    "method": pl.String,
    "parameters": pl.String,
    **floats("estimate", "low", "high"),
    "note": pl.String,
}


@with_shared_parameters
def evaluate(
    frame: FrameT,
    truth: IntoColumn,
    metrics: IntoMetrics,
    *,
    predicted: IntoColumn | None = None,
    score: IntoScores | None = None,
    interval: tuple[IntoColumn, IntoColumn] | None = None,
    by: IntoColumns = None,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    time: IntoColumn | None = None,
    method: Method = "auto",
    resamples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    **parameters: Any,
) -> FrameT:
    """Estimate any metrics, each with an interval.

    Parameters
    ----------
    predicted : str or Expr, optional
        The predicted labels or numbers.
    score : str, Expr or a mapping of them, optional
        The positive class's score or probability, or a mapping from each class to its column.
    interval : (str or Expr, str or Expr), optional
        The lower and upper bounds of a forecast, for `coverage` and `interval_score`.
    frame, truth, metrics, by, positive, average, threshold, weight, count, cluster, time
        Shared; see `help(ml)`.
    method, resamples, confidence, seed, parameters
        Shared; see `help(ml)`.

    Returns
    -------
    DataFrame or LazyFrame
        One row per group and metric: `metric`, `n`, `n_missing`, the interval's `method`, the
        `parameters` and average that were used, `estimate`, `low`, `high` and `note`. All metrics
        use the rows that have every column.

    Examples
    --------
    >>> result = ml.datasets.pima_predictions().mleval.evaluate(
    ...     "observed", ["roc_auc", "f1"], score="probability", threshold=0.5, positive="pos"
    ... )
    >>> result.select("metric", pl.col("estimate", "low", "high").round(2)).rows()
    [('roc_auc', 0.84, 0.72, 0.91), ('f1', 0.64, 0.46, 0.79)]
    """
    chosen, plan = metrics_named(metrics, **parameters), Plan(confidence, resamples, seed, method)
    source, options = Source(frame, by), Options(positive, average, threshold)
    shared = {"weight": weight, "count": count, "cluster": cluster, "time": time}
    requests = []
    for metric in chosen:
        prediction = prediction_for(metric, predicted, score, threshold, interval)
        inputs = metric.inputs(source, truth, prediction, options, **shared)
        requests.append(Request(metric, [inputs]))

    def present(measurements: Sequence[Measurement]) -> Result:
        estimates = [measurement.estimates[0] for measurement in measurements]
        return stacked(list(map(_row, estimates)), _SCHEMA, len(estimates[0].value))

    return source.deliver(estimate(source, requests, plan, present, _SCHEMA), _SCHEMA, frame)


def prediction_for(
    metric: Metric[Any],
    predicted: IntoColumn | None,
    score: IntoScores | None,
    threshold: float | None,
    interval: tuple[IntoColumn, IntoColumn] | None = None,
) -> IntoPrediction:
    """The argument that a metric reads, in a call that has several."""
    if metric.roles.takes_threshold and threshold is not None and score is not None:
        if predicted is not None:
            raise MlevalError("Pass `predicted=` or `threshold=`, not both: each gives the labels.")
        return score
    argument = metric.roles.argument
    given: dict[str, Any] = {"predicted": predicted, "score": score, "interval": interval}
    if given[argument] is None:
        otherwise = ", or `score=` and `threshold=`" if metric.roles.takes_threshold else ""
        raise MlevalError(f"{metric.name} needs `{argument}=`{otherwise}.")
    return given[argument]  # type: ignore[no-any-return]


def _row(found: Estimate) -> Result:
    size = len(found.value)
    return Result(
        {
            "metric": repeated(found.metric.name, size),
            "n": found.rows.n,
            "n_missing": found.rows.n_missing,
            "method": repeated(found.method_name, size),
            "parameters": repeated(found.parameters, size),
            "estimate": found.value,
            "low": found.interval[0],
            "high": found.interval[1],
            "note": note_column(size, found.notes),
        }
    )
