"""Paired tests between models."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.estimates import Contrast, Measurement
from polars_mleval.engine.estimation import estimate
from polars_mleval.engine.job import Request
from polars_mleval.engine.notes import note_column
from polars_mleval.inference.distributions import Adjustment, adjusted
from polars_mleval.inference.resampling import Method, Plan
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.fields import Field, Inputs
from polars_mleval.inputs.options import Average, Label, Options, check_choice
from polars_mleval.inputs.outputs import Result, repeated, stacked
from polars_mleval.inputs.roles import IntoPrediction, forbidden
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.registry import IntoMetrics, metrics_named
from polars_mleval.queries.results import SIZES, floats
from polars_mleval.queries.verdicts import Margin, contrasts_for_verdicts, margins_of, verdicts

IntoModels: TypeAlias = Mapping[str, IntoPrediction] | Sequence[str]
Pairs: TypeAlias = Literal["baseline", "all"]
Missing: TypeAlias = Literal["error", "drop"]

_DETAILS = {
    **dict.fromkeys(["model", "baseline", "metric"], pl.String),
    **floats("estimate", "baseline_estimate"),
    **SIZES,
    **dict.fromkeys(["method", "parameters", "note"], pl.String),
    **floats("p_value"),
}
SCHEMA = {**_DETAILS, **floats("difference", "low", "high", "p_adjusted")}
_WITH_VERDICT = {
    **_DETAILS,
    **floats("p_adjusted", "difference", "low", "high"),
    "verdict": pl.String,
}


def named_models(models: IntoModels) -> dict[str, Any]:
    if isinstance(models, list | tuple) and all(isinstance(name, str) for name in models):
        models = {name: name for name in models}
    if not isinstance(models, Mapping) or len(models) < 2:
        raise MlevalError(
            'Pass two or more models, the baseline first, as {"old": "score_1", "new": "score_2"} '
            "or as a list of column names."
        )
    return {str(name): column for name, column in models.items()}


@with_shared_parameters
def compare(
    frame: FrameT,
    truth: IntoColumn,
    models: IntoModels,
    *,
    metric: IntoMetrics = "roc_auc",
    pairs: Pairs = "baseline",
    margin: Margin | None = None,
    missing: Missing = "error",
    by: IntoColumns = None,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    time: IntoColumn | None = None,
    adjust: Adjustment = "holm",
    method: Method = "auto",
    resamples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    **parameters: Any,
) -> FrameT:
    """Test whether models differ, on the same rows.

    Parameters
    ----------
    models : list of str, or mapping
        The models' columns, or a mapping from each model's name to its prediction. The first is
        the baseline. A prediction is whatever the metric reads: a column, a mapping from class to
        score, or a pair of bounds.
    metric : str, Metric or a list of them, default "roc_auc"
        What to compare them by. With `threshold`, scores also serve the label metrics.
    pairs : {"baseline", "all"}, default "baseline"
        Compare each model with the first, or with every model before it.
    margin : float or mapping, optional
        How much worse than its baseline a model may be, or a mapping from each metric's name to
        that. It adds the column `verdict`.
    missing : {"error", "drop"}, default "error"
        What to do with rows that only some of the models have scored. Dropping them lets a model
        win by skipping the hard ones.
    adjust : {"holm", "bonferroni", "fdr_bh", "fdr_by", "none"}, default "holm"
        How `p_adjusted` allows for all the rows of the result, across metrics and groups.
    frame, truth, by, positive, average, threshold, weight, count, cluster, time
        Shared; see `help(ml)`.
    method, resamples, confidence, seed, parameters
        Shared; see `help(ml)`.

    Returns
    -------
    DataFrame or LazyFrame
        One row per group, metric and pair: `model`, `baseline`, `metric`, `estimate`,
        `baseline_estimate`, `n`, `n_missing`, `method`, `parameters`, `note`, `p_value`,
        `difference`, `low`, `high` and `p_adjusted`. The difference is the model's value less the
        baseline's, and `low` and `high` bound it.

        `verdict` is "better" if the model is clearly better, "not_worse" if it is clearly within
        the margin or better, "worse" if it is clearly worse and may be past the margin, and
        otherwise "unclear". It is never null.

    Examples
    --------
    >>> pima = ml.datasets.pima()
    >>> result = pima.mleval.compare("diabetes", ["mass", "glucose"], margin=0.01, positive="pos")
    >>> result.select("model", pl.col("difference").round(3), "verdict").row(0)
    ('glucose', 0.142, 'better')
    """
    check_choice("adjust", adjust, get_args(Adjustment))
    check_choice("pairs", pairs, get_args(Pairs))
    check_choice("missing", missing, get_args(Missing))
    chosen, plan = metrics_named(metric, **parameters), Plan(confidence, resamples, seed, method)
    margins = None if margin is None else margins_of(margin, chosen)
    source, options = Source(frame, by), Options(positive, average, threshold)
    columns = named_models(models)
    shared = {"weight": weight, "count": count, "cluster": cluster, "time": time}
    requests = [
        Request(
            each, [each.inputs(source, truth, own, options, **shared) for own in columns.values()]
        )
        for each in chosen
    ]
    names = list(columns)
    _check_same_classes(names, requests[0].models)
    compared: list[Contrast] = [
        Contrast(later, earlier)
        for earlier, later in combinations(range(len(names)), 2)
        if pairs == "all" or earlier == 0
    ]
    schema = SCHEMA if margins is None else _WITH_VERDICT

    def present(measurements: Sequence[Measurement]) -> Result:
        tested = [(measurement, pair) for measurement in measurements for pair in compared]
        p_values = np.array([each.differences[pair].test.p_value for each, pair in tested])
        rows = []
        for (measurement, pair), p_adjusted in zip(tested, adjusted(p_values, adjust), strict=True):
            row = _row(measurement, pair, names) | {"p_adjusted": p_adjusted}
            if margins is not None:
                row["verdict"] = verdicts(measurement, pair, p_adjusted, margins)
            rows.append(Result(row))
        return stacked(rows, schema, p_values.shape[1])

    contrasts = compared if margins is None else contrasts_for_verdicts(compared, chosen)
    checks = {} if missing == "drop" else _no_abstentions(names, requests[0].models)
    result = estimate(source, requests, plan, present, schema, contrasts=contrasts, checks=checks)
    return source.deliver(result, schema, frame)


def _check_same_classes(names: Sequence[str], models: Sequence[Inputs]) -> None:
    for name, model in zip(names, models, strict=True):
        if set(model.scored) != set(models[0].scored):
            raise MlevalError(
                f"The models {shown(names[0])} and {shown(name)} do not score the same classes, so "
                "their metrics are not on one scale. Give each a single column, or a mapping with "
                "the same keys; `pl.lit(0.0)` serves for a class that a model never predicts."
            )


def _no_abstentions(names: Sequence[str], models: Sequence[Inputs]) -> dict[str, Field]:
    """Checks that no model lacks a prediction on a row that would otherwise count."""
    counts, mass = pl.any_horizontal(model.complete for model in models), models[0].mass
    if mass is not None:
        counts &= mass > 0
    return {
        f"abstains {index}": forbidden(
            model.fields["truth"].column,
            counts & ~model.complete,
            f"The model {shown(name)} has no prediction on some rows that another model has "
            "scored, and could win by skipping the hard ones. Fill in what happens on those rows, "
            'for instance with `fill_null`, or pass missing="drop" to leave them out for all.',
        )
        for index, (name, model) in enumerate(zip(names, models, strict=True))
    }


def _row(
    measurement: Measurement, pair: Contrast, names: Sequence[str]
) -> dict[str, Array | pl.Series]:
    assert pair.other is not None
    model, baseline = measurement.estimates[pair.model], measurement.estimates[pair.other]
    difference, size = measurement.differences[pair], len(model.value)
    return {
        "model": repeated(names[pair.model], size),
        "baseline": repeated(names[pair.other], size),
        "metric": repeated(model.metric.name, size),
        "estimate": model.value,
        "baseline_estimate": baseline.value,
        "n": model.rows.n,
        "n_missing": model.rows.n_missing,
        "method": np.broadcast_to(difference.test.method, size),
        "parameters": repeated(model.parameters, size),
        "note": note_column(size, difference.notes),
        "p_value": difference.test.p_value,
        "difference": difference.value,
        "low": difference.test.low,
        "high": difference.test.high,
    }
