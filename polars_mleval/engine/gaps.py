"""Gaps between the groups of one estimate: pair by pair, or each from all the others."""

import numpy as np

from polars_mleval.engine.estimates import Estimate
from polars_mleval.engine.notes import Note
from polars_mleval.inference.distributions import critical_value
from polars_mleval.inference.gaps import Gap, Side
from polars_mleval.inference.intervals import Exact, Scale
from polars_mleval.kernels.segments import Array

# With more groups, the others' mean is nearly exact, and shared clusters only make tests stricter.
_MOST_GROUPS_CORRELATED = 60


def between(estimate: Estimate, left: Array, right: Array, confidence: float) -> Gap:
    """The gap of each group in `left` from the group beside it in `right`."""
    sides, correlation = _sides(estimate, confidence), estimate.correlation(left, right)
    return Gap(sides.take(left), sides.take(right), correlation, confidence, _scale(estimate))


def from_the_others(estimate: Estimate, confidence: float) -> Gap:
    """Each group's gap from the mean of the other groups' values, weighted by their rows."""
    own, scale = _sides(estimate, confidence), _scale(estimate)
    known = ~np.isnan(own.value)
    rows, units = np.where(known, own.rows, 0), np.where(known, own.units, 1)
    # A group too small to show its variance is taken to vary as the others do.
    df = np.where(np.isfinite(own.variance) & known, units - 1, 0)
    per_unit = np.nansum(own.variance * units * df) / df.sum()
    errors = rows * np.sqrt(np.where(df > 0, own.variance, per_unit / units))

    def of_others(values: Array) -> Array:
        return np.asarray(np.nansum(values) - np.nan_to_num(values))

    total, shared = of_others(rows), _shared_errors(estimate, errors)
    variance = np.maximum(
        of_others(errors**2) + np.nansum(errors * shared) - 2 * errors * shared, 0
    )
    correlation = np.clip(np.nan_to_num(shared / np.sqrt(variance)), -1, 1)
    if scale is None and not estimate.metric.is_mean:
        # Small groups' values of such a metric are all biased one way, which no mean cancels.
        variance += (2 * of_others(errors / np.sqrt(units))) ** 2
    value, variance = of_others(rows * own.value) / total, variance / total**2
    units = total**2 / of_others(rows**2 / units)
    reach = critical_value(confidence, units - 1) * np.sqrt(variance)
    is_plain = of_others(known & ~own.is_plain) == 0
    skewness = np.nan_to_num(of_others(own.skewness * errors**3) / total**3 / variance**1.5)
    bias = of_others(rows * own.bias) / total
    low, high = value - bias - reach, value + reach
    others = Side(value, variance, skewness, bias, low, high, total, units, is_plain)
    return Gap(own, others, correlation, confidence, scale)


def untested(estimate: Estimate, gap: Gap) -> Note:
    lacking = ~np.isnan(gap.difference) & np.isnan(gap.p_value)
    reason = estimate.metric.no_interval
    if "cluster" in estimate.rows.inputs and estimate.spread is not None:
        reason = "too few clusters, or too little variation"
    return Note("no_test", lacking, estimate.metric.name, reason)


def _shared_errors(estimate: Estimate, errors: Array) -> Array:
    """For each group, the sum of the others' errors, each times its correlation with the group."""
    count = len(errors)
    share_units = any(role in estimate.rows.inputs for role in ("cluster", "time"))
    if not share_units or count > _MOST_GROUPS_CORRELATED:
        return np.zeros(count)
    correlations = np.zeros((count, count))
    for group in range(1, count):
        correlations[group, :group] = estimate.correlation(np.full(group, group), np.arange(group))
    return np.asarray((correlations + correlations.T) @ np.nan_to_num(errors))


def _scale(estimate: Estimate) -> Scale | None:
    return estimate.method.scale if isinstance(estimate.method, Exact) else None


def _sides(estimate: Estimate, confidence: float) -> Side:
    value, spread = estimate.value, estimate.spread
    unknown = np.full(len(value), np.nan)
    if spread is None:
        rows, is_plain = estimate.rows.n.astype(np.float64), np.zeros(len(value), bool)
        return Side(value, unknown, unknown, unknown, unknown, unknown, rows, rows, is_plain)
    units, rows = np.nan_to_num(spread.df) + 1, spread.effective_rows
    bias = spread.bias * np.sqrt(spread.design_effect)
    # A gap between shares makes its own intervals, and allows for unseen errors by itself.
    variance, low, high = spread.variance, unknown, unknown
    if _scale(estimate) is None:
        variance = np.where(variance < spread.nominal_variance, spread.nominal_variance, variance)
        variance, (low, high) = variance + spread.step**2, estimate.bounds(confidence)
    return Side(value, variance, spread.skewness, bias, low, high, rows, units, spread.is_plain)
