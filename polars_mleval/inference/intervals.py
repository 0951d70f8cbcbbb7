"""Closed-form intervals for metrics, for all groups at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from polars_mleval.inference.delong import Placements
from polars_mleval.inference.distributions import exact_interval, wald
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.metrics.calibration import Coefficient
from polars_mleval.metrics.confusion_tables import Tables
from polars_mleval.metrics.definition import Metric
from polars_mleval.metrics.means import MeanLoss
from polars_mleval.metrics.ranking import Ranking, average_precision
from polars_mleval.metrics.values import ABSOLUTE, SQUARED, Explained, prepare_ordered

# With fewer rows than this in a class, an AUC is too skewed for a symmetric interval.
FEW_IN_A_CLASS = 25


@dataclass(frozen=True, eq=False)
class Interval:
    low: Array
    high: Array
    # The method's name: one for all groups, or one each.
    method: str | Array


def mean_and_error(values: Array, groups: Segments, counts: Array) -> tuple[Array, Array, Array]:
    """Each group's mean, its standard error (0 for equal values), and its degrees of freedom."""
    n = groups.sum(counts)
    mean = groups.sum(counts * values) / n
    squares = groups.sum(counts * (values - groups.spread(mean)) ** 2)
    varies = squares > n * (4e-16 * mean) ** 2
    return mean, varies * np.sqrt(squares / (n - 1) / n), n - 1


def _on_log_scale(estimate: Array, error: Array, df: Array, confidence: float) -> Array:
    return np.exp(wald(np.log(estimate), error / estimate, confidence, df)[2:])


def _on_logit_scale(estimate: Array, error: Array, df: Array, confidence: float) -> Array:
    odds = estimate / (1 - estimate)
    bounds = _on_log_scale(odds, error / (1 - estimate) ** 2, df, confidence)
    return 1 / (1 + 1 / bounds)


def _share(metric: Metric[Tables], _: Rows, tables: Tables, confidence: float) -> Interval | None:
    if metric.basis is None:
        hits, trials = tables.correct, tables.total
    elif tables.scope == "positive":
        hits, trials = metric.basis(tables.focus)
    else:
        return None
    return Interval(*exact_interval(hits, trials, confidence), "exact")


def _f1(_: Metric[Tables], __: Rows, tables: Tables, confidence: float) -> Interval | None:
    """F1 is 2J / (1 + J), and the Jaccard index J is a plain share."""
    if tables.scope != "positive" or tables.focus is None:
        return None
    tp, fp, fn, _tn = tables.focus
    low, high = (2 * bound / (1 + bound) for bound in exact_interval(tp, tp + fp + fn, confidence))
    return Interval(low, high, "exact")


def _delong(metric: Metric[Ranking], _: Rows, ranking: Ranking, level: float) -> Interval | None:
    if ranking.scope != "positive":
        return None
    placements = Placements.of(ranking.sweeps[0])
    auc, error = placements.auc, placements.std_error
    smaller = np.minimum(placements.positives, placements.negatives)
    few = smaller < FEW_IN_A_CLASS
    bounds = np.clip(wald(auc, error, level)[2:], 0, 1)
    if few.any():
        bounds = np.where(few, _on_logit_scale(auc, error, smaller - 1, level), bounds)
    low, high = bounds if metric.basis is None else metric.basis(bounds)
    return Interval(low, high, np.where(few, "DeLong, logit scale", "DeLong"))


def _average_precision(_: Metric[Any], __: Rows, ranking: Ranking, level: float) -> Interval | None:
    """The variance is the sum of squares of each row's influence on the estimate."""
    if ranking.scope != "positive":
        return None
    one = ranking.sweeps[0]
    steps, called, estimate = one.steps, one.tp + one.fp, average_precision(one)

    def from_here_on(values: Array) -> Array:
        return np.asarray(steps.spread(steps.sum(values)) - steps.cumsum(values) + values)

    positive = one.tp / called - steps.spread(estimate) + from_here_on(one.pos * one.fp / called**2)
    negative = from_here_on(one.pos * one.tp / called**2)
    squares = steps.sum(one.pos * positive**2 + steps.increments(one.fp) * negative**2)
    error = np.sqrt(squares / one.positives / (one.positives - 1))
    low, high = _on_logit_scale(estimate, error, one.positives - 1, level)
    return Interval(low, high, "delta, logit scale")


def _mean(metric: Metric[Array], rows: Rows, _: Array, confidence: float) -> Interval:
    assert isinstance(metric.reduction, MeanLoss)
    mean, error, df = mean_and_error(metric.reduction.losses(rows), rows.groups, rows.counts)
    if metric.interval == "mean":
        return Interval(*wald(mean, error, confidence, df)[2:], "t")
    low, high = metric.formula(_on_log_scale(mean, error, df, confidence))
    return Interval(low, np.minimum(high, metric.range[1]), "t, log scale")


def _r2(_: Metric[Explained], rows: Rows, explained: Explained, confidence: float) -> Interval:
    groups, truth = rows.groups, rows.values("truth")
    centred = truth - groups.spread(groups.sum(rows.counts * truth) / groups.sum(rows.counts))
    influence = SQUARED.losses(rows) / groups.spread(explained.mse)
    influence -= centred**2 / groups.spread(explained.variance)
    _zero, error, df = mean_and_error(influence, groups, rows.counts)
    unexplained = explained.mse / explained.variance
    error = np.where(error > 1e-12, error, 0) * unexplained
    least, most = _on_log_scale(unexplained, error, df, confidence)
    return Interval(1 - most, 1 - least, "delta, log scale")


def _median(_: Metric[Array], rows: Rows, __: Array, confidence: float) -> Interval:
    from scipy.stats import binom

    ordered = prepare_ordered(ABSOLUTE.losses(rows), rows.groups)(rows.counts)
    rank = binom.ppf((1 - confidence) / 2, rows.n, 0.5)
    low, high = (np.where(rank > 0, ordered.at(at), np.nan) for at in (rank, rows.n + 1 - rank))
    return Interval(low, high, "order statistics")


def _wald(_: Metric[Coefficient], __: Rows, fitted: Coefficient, confidence: float) -> Interval:
    return Interval(*wald(fitted.estimate, fitted.std_error, confidence)[2:], "Wald")


_CLOSED_FORMS: dict[str, Callable[[Any, Rows, Any, float], Interval | None]] = {
    "share": _share,
    "f1": _f1,
    "delong": _delong,
    "average_precision": _average_precision,
    "mean": _mean,
    "positive_mean": _mean,
    "r2": _r2,
    "median": _median,
    "wald": _wald,
}


def closed_form(
    metric: Metric[Any], rows: Rows, summary: Any, confidence: float
) -> Interval | None:
    """The interval for independent, unweighted rows; None where it takes a bootstrap."""
    method = _CLOSED_FORMS.get(metric.interval)
    return None if method is None else method(metric, rows, summary, confidence)
