"""The query on predicted numbers."""

import numpy as np
import polars as pl

from polars_mleval.inference.likelihood import least_squares_statistics
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.options import Options, check_integer
from polars_mleval.inputs.source import FrameT, Result, Source, notes
from polars_mleval.kernels.segments import Segments
from polars_mleval.metrics.means import counted, merged
from polars_mleval.metrics.registry import metrics_named
from polars_mleval.queries.results import NO_ROWS, SIZES, floats

_METRICS = metrics_named(["mse", "rmse", "mae", "mape", "bias", "r2"])
_OF_A_FIT = ("rse", "adj_r2", "aic", "bic")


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
    """MSE, RMSE, MAE, MAPE (a fraction), bias (predicted less truth) and R², in one row a group.

    If the predictions are a least-squares fit to these same rows, `n_predictors` (the intercept
    not counted) adds `rse`, `adj_r2`, `aic` and `bic`, as R's `lm` gives them.

    >>> frame = pl.DataFrame({"y": [10, 20, 30], "fitted": [12, 18, 50]})
    >>> frame.mleval.regression("y", "fitted").select("mse", "mae", "r2").row(0)
    (136.0, 8.0, -1.04)
    """
    if n_predictors is not None:
        check_integer("n_predictors", n_predictors, 0)
    source = Source(frame, by)
    inputs = source.inputs("values", truth, predicted, Options(), weight=weight, count=count)
    rows = inputs.selected()
    aggregations = {"n": rows.size(rows.complete), "n_missing": rows.size(~rows.complete)}
    for metric in _METRICS:
        aggregations |= metric.reduction.aggregations(rows) or {}
    weighted_fit = "weight" in rows and n_predictors is not None
    if weighted_fit:
        aggregations["weighed"] = counted(rows, rows.count).sum()
        aggregations["log_weights"] = counted(rows, rows.count * rows["weight"].log()).sum()
    extras = () if n_predictors is None else _OF_A_FIT
    schema = {**SIZES, **floats(*(one.name for one in _METRICS), *extras), "note": pl.String}

    def compute(summary: pl.DataFrame, groups: Segments) -> Result:
        inputs.verify(summary, witnesses=True)
        columns = {name: merged(summary, groups, name) for name in SIZES}
        mass = merged(summary, groups, "mass")
        reasons = [(mass == 0, NO_ROWS)]
        for metric in _METRICS:
            columns[metric.name] = metric.value(metric.reduction.merge(summary, groups, rows))
            reasons.append(metric.note(columns[metric.name], mass))
        if n_predictors is not None:
            n = merged(summary, groups, "weighed") if weighted_fit else columns["n"]
            log_weights = merged(summary, groups, "log_weights") if weighted_fit else 0 * n
            sse, rank = columns["mse"] * mass, np.full(len(n), n_predictors + 1)
            columns |= least_squares_statistics(sse, columns["r2"], n, rank, log_weights)
            reasons += [
                ((n > 0) & (n <= rank), "no rse, adj_r2, aic or bic: too few rows for the model"),
                ((n > rank) & (sse == 0), "no aic or bic: there are no errors"),
            ]
        return Result({**columns, "note": notes(len(mass), reasons)})

    # A weighted variance needs its mean first, which would hold all the rows.
    reduced = source.reduce(inputs, aggregations, by_batches=rows.mass is not None)
    return source.deliver(source.finish(reduced, compute, schema), schema, frame)
