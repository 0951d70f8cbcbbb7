"""Tests of the difference between models that are scored on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polars_mleval.inference.agreement import mcnemar_p_value
from polars_mleval.inference.bootstrap import difference_errors, method_name
from polars_mleval.inference.delong import row_placements
from polars_mleval.inference.distributions import wald
from polars_mleval.inference.intervals import mean_and_error
from polars_mleval.inference.resampling import Plan
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.confusion_tables import Cells
from polars_mleval.metrics.definition import Metric
from polars_mleval.metrics.means import MeanLoss
from polars_mleval.metrics.ranking import binary_problem, ranking_scope


@dataclass(frozen=True, eq=False)
class Difference:
    p_value: Array
    low: Array
    high: Array
    method: str


def paired_tests(
    metric: Metric[Any], parts: Sequence[Inputs], rows: Rows, differences: Array, plan: Plan
) -> list[Difference]:
    """Each part of joint rows against the first. `differences` has a row for each of them."""
    models, confidence = [rows.part(*part) for part in enumerate(parts)], plan.confidence
    if metric.interval == "none":
        unknown = np.full(len(rows.groups), np.nan)
        return [Difference(unknown, unknown, unknown, "none")] * len(differences)
    if plan.allows_closed_form(rows):
        if metric.name == "accuracy":
            return _mcnemar(models, confidence)
        if metric.interval == "delong" and ranking_scope(models[0]) == "positive":
            return _delong(metric, models, differences, confidence)
        if isinstance(metric.reduction, MeanLoss) and metric.is_mean:
            return _paired_t(metric.reduction, models, confidence)
    errors, df = difference_errors(metric, parts, rows, plan)
    return [
        Difference(*wald(difference, error, confidence, df)[1:], f"paired {method_name(rows)}")
        for difference, error in zip(differences, errors, strict=True)
    ]


def _mcnemar(models: Sequence[Rows], confidence: float) -> list[Difference]:
    rows = models[0]
    baseline, *challengers = (cells.truth == cells.predicted for cells in map(Cells.of, models))
    results = []
    for right in challengers:
        wins = rows.groups.sum(rows.counts * (right & ~baseline))
        losses = rows.groups.sum(rows.counts * (baseline & ~right))
        # Bonett and Price's interval: Wald's, after adding one win and one loss.
        n = np.where(rows.n > 0, rows.n + 2, np.nan)
        shift = (wins - losses) / n
        error = np.sqrt(((wins + losses + 2) / n - shift**2) / n)
        low, high = np.clip(wald(shift, error, confidence)[2:], -1, 1)
        results.append(Difference(mcnemar_p_value(wins, losses), low, high, "McNemar"))
    return results


def _delong(
    metric: Metric[Any], models: Sequence[Rows], differences: Array, confidence: float
) -> list[Difference]:
    groups, counts, positive = models[0].groups, models[0].counts, binary_problem(models[0])[1]
    baseline, *challengers = (
        row_placements(*binary_problem(model), groups, counts) for model in models
    )
    scale = metric.range[1] - metric.range[0]
    results = []
    for placements, difference in zip(challengers, differences, strict=True):
        sides = [
            mean_and_error(placements - baseline, groups, counts * side)
            for side in (positive, ~positive)
        ]
        error = np.hypot(sides[0][1], sides[1][1])
        test = wald(difference, scale * np.where(error > 1e-14, error, 0), confidence)
        low, high = np.clip(test[2:], -scale, scale)
        results.append(Difference(test.p_value, low, high, "DeLong"))
    return results


def _paired_t(loss: MeanLoss, models: Sequence[Rows], confidence: float) -> list[Difference]:
    groups, counts = models[0].groups, models[0].counts
    baseline, *challengers = map(loss.losses, models)
    results = []
    for losses in challengers:
        mean, error, df = mean_and_error(losses - baseline, groups, counts)
        # A constant difference picks up the rounding error of the losses it comes from.
        varies = error * np.sqrt(df) > 1e-14 * groups.max(np.abs(losses) + np.abs(baseline))
        results.append(Difference(*wald(mean, error * varies, confidence, df)[1:], "paired t"))
    return results
