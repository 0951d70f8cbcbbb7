"""The query on predicted numbers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.estimates import Estimate, Measurement
from polars_mleval.engine.estimation import estimate
from polars_mleval.engine.job import Request
from polars_mleval.engine.means import MeanMetric
from polars_mleval.engine.metric import Metric
from polars_mleval.engine.notes import Note, note_column
from polars_mleval.inference.likelihood import least_squares_statistics
from polars_mleval.inference.resampling import Plan
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.options import Options, check_integer
from polars_mleval.inputs.outputs import Result
from polars_mleval.inputs.roles import VALUES
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.kernels.elementwise import log
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.values import BIAS, MAE, MAPE, MSE, R2, RMSE
from polars_mleval.queries.results import SIZES, floats

_METRICS = (BIAS, MAPE, MSE, RMSE, MAE, R2)
_OF_A_FIT = ("rse", "adj_r2", "aic", "bic")
# A weighted likelihood needs the sum of the logs of the weights. A mean weighs each term again.
_LOG_WEIGHT = MeanMetric(
    name="log weight",
    label="log weight",
    roles=VALUES,
    terms=lambda inputs: [log(inputs["weight"]) / inputs["weight"]],
    definition="",
    source="",
    range=(-math.inf, math.inf),
    interval=None,
)


@with_shared_parameters
def regression(
    frame: FrameT,
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    by: IntoColumns = None,
    n_predictors: int | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> FrameT:
    """The usual errors of predicted numbers. `evaluate` gives them with intervals.

    Parameters
    ----------
    predicted : str or Expr
        The predicted numbers.
    n_predictors : int, optional
        If the predictions are a least-squares fit to these same rows, how many predictors it has
        besides the intercept. It adds `rse`, `adj_r2`, `aic` and `bic`, as R's `lm` gives them.
    frame, truth, by, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    DataFrame or LazyFrame
        One row per group: `n`, `n_missing`, `bias` (predicted less truth), `mape` (a fraction),
        `note`, `mse`, `rmse`, `mae` and `r2`.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [10, 20, 30], "fitted": [12, 18, 50]})
    >>> frame.mleval.regression("y", "fitted").select("mse", "mae", "r2").row(0)
    (136.0, 8.0, -1.04)
    """
    metrics: list[Metric[Any]] = list(_METRICS)
    if n_predictors is not None:
        check_integer("n_predictors", n_predictors, 0)
        if weight is not None:
            metrics.append(_LOG_WEIGHT)
    source = Source(frame, by)
    inputs = source.inputs(VALUES, truth, predicted, Options(), weight=weight, count=count)
    schema = {
        **SIZES,
        **floats("bias", "mape", *(() if n_predictors is None else _OF_A_FIT)),
        "note": pl.String,
        **floats("mse", "rmse", "mae", "r2"),
    }

    def present(measurements: Sequence[Measurement]) -> Result:
        found = {each.estimates[0].metric: each.estimates[0] for each in measurements}
        rows = found[MSE].rows
        columns = {metric.name: found[metric].value for metric in _METRICS}
        notes = [note for metric in _METRICS for note in found[metric].value_notes]
        if n_predictors is not None:
            statistics, reasons = _of_a_fit(found, n_predictors + 1)
            columns, notes = columns | statistics, notes + reasons
        sizes = {"n": rows.n, "n_missing": rows.n_missing}
        return Result({**sizes, **columns, "note": note_column(len(rows.n), notes)})

    requests = [Request(metric, [inputs]) for metric in metrics]
    result = estimate(source, requests, Plan(), present, schema, contrasts=())
    return source.deliver(result, schema, frame)


def _of_a_fit(found: dict[Metric[Any], Estimate], rank: int) -> tuple[dict[str, Array], list[Note]]:
    rows, mass = found[MSE].rows, found[MSE].summary.mass
    n, sse = rows.groups.sum(rows.counts), found[MSE].value * mass
    log_weights = found[_LOG_WEIGHT].value * mass if _LOG_WEIGHT in found else np.zeros(len(n))
    statistics = least_squares_statistics(
        sse, found[R2].value, n, np.full(len(n), rank), log_weights
    )
    too_few = (n > 0) & (n <= rank)
    return statistics, [
        Note("undefined", too_few, "rse, adj_r2, aic or bic", "too few rows for the model"),
        Note("undefined", (n > rank) & (sse == 0), "aic or bic", "there are no errors"),
    ]
