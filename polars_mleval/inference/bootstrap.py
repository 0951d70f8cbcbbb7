"""Bootstrap intervals for metrics, group by group."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from polars_mleval.inference.intervals import Interval
from polars_mleval.inference.resampling import Plan, Sampler, distinct_rows
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.progress import progress
from polars_mleval.kernels.segments import Array, Segments, tally
from polars_mleval.metrics.confusion_tables import TABLES, Cells, Tables
from polars_mleval.metrics.definition import Metric, Reduction

# The cells of a larger table are too many to give each a prior.
_MOST_SMOOTHED_CLASSES = 20


def bootstrap(
    metrics: Sequence[Metric[Any]], estimates: Sequence[Array], rows: Rows, plan: Plan
) -> list[Interval]:
    """An interval for each metric, all of one kind of input, from the same resamples."""
    cells = distinct_rows(rows)
    bayesian = (
        metrics[0].reduction is TABLES
        and plan.allows_closed_form(rows)
        and len(rows.classes.labels) <= _MOST_SMOOTHED_CLASSES
    )
    bounds = np.full((len(metrics), 2, len(rows.groups)), np.nan)
    wanted = np.flatnonzero(~np.isnan(estimates).all(axis=0))
    with progress(len(wanted) * plan.resamples, "resamples") as bar:
        for index in wanted.tolist():
            group = cells.group(index)
            replicates, units = (_from_posterior if bayesian else _resampled)(
                metrics, group, plan, bar
            )
            for at, metric in enumerate(metrics):
                estimate = estimates[at][index]
                bounds[at, :, index] = _bounds(metric, estimate, replicates[at], units, plan)
    name = "Bayesian bootstrap" if bayesian else method_name(rows)
    return [Interval(low, high, name) for low, high in bounds]


def method_name(rows: Rows) -> str:
    return "cluster bootstrap" if "cluster" in rows.inputs else "bootstrap"


def _gathered(chunks: Any, bar: Any) -> Array:
    parts = []
    for chunk in chunks:
        parts.append(chunk)
        bar.update(chunk.shape[-1])
    return np.concatenate(parts, axis=-1)


def _resampled(
    metrics: Sequence[Metric[Any]], cells: Rows, plan: Plan, bar: Any
) -> tuple[Array, float]:
    sampler = Sampler.of(cells)
    reductions: list[Reduction[Any]] = list(dict.fromkeys(one.reduction for one in metrics))
    prepared = {reduction: reduction.prepare(cells) for reduction in reductions}
    originals = {
        one.reduction: prepared[one.reduction](cells.mass)
        for one in metrics
        if one.interval == "deviation"
    }

    def replicate(metric: Metric[Any], summary: Any) -> Array:
        if metric.interval == "deviation":
            return np.asarray(metric.basis(summary, originals[metric.reduction]))[:, 0]
        return metric.value(summary)[:, 0]

    def statistic(mass: Array) -> Array:
        summaries = {reduction: weigh(mass) for reduction, weigh in prepared.items()}
        return np.array([replicate(one, summaries[one.reduction]) for one in metrics])

    return _gathered(plan.run(sampler.draw, len(cells.frame), statistic), bar), sampler.units


def _from_posterior(
    metrics: Sequence[Metric[Any]], rows: Rows, plan: Plan, bar: Any
) -> tuple[Array, float]:
    """Tables from a Dirichlet posterior, in which an empty cell is unlikely but not impossible."""
    seen = Cells.of(rows)
    truths, classes = np.unique(seen.truth), np.union1d(seen.truth, seen.predicted)
    truth, predicted = np.repeat(truths, len(classes)), np.tile(classes, len(truths))
    width = len(seen.classes.labels)
    counts = tally(seen.truth * width + seen.predicted, rows.mass, width * width)
    # Jeffreys' half a row for a right prediction, and half a row shared by the wrong ones.
    prior = np.where(truth == predicted, 0.5, 0.5 / max(len(classes) - 1, 1))
    shapes = counts[truth * width + predicted] + prior
    cells = Cells.of_codes(
        seen.classes, seen.options, Segments.of_sizes([len(truth)]), truth, predicted
    )

    def draw(generator: np.random.Generator, size: int) -> Array:
        return generator.standard_gamma(shapes, (size, len(shapes)))

    def statistic(mass: Array) -> Array:
        tables = Tables(cells, mass)
        return np.array([one.value(tables)[:, 0] for one in metrics])

    return _gathered(plan.run(draw, len(shapes), statistic), bar), np.inf


def usable(replicates: Array, units: float) -> Array | None:
    """The defined replicates, unless they are too few to speak for all."""
    kept = replicates[~np.isnan(replicates)]
    return kept if units > 1 and len(kept) >= 0.8 * len(replicates) else None


def _bounds(
    metric: Metric[Any], estimate: float, replicates: Array, units: float, plan: Plan
) -> tuple[float, float]:
    from scipy.special import ndtr, stdtrit

    kept = usable(replicates, units)
    if kept is None or np.ptp(kept) <= 1e-12 * abs(estimate):
        return np.nan, np.nan
    # Hesterberg's expanded percentiles: few units make the resamples vary too little.
    tail = ndtr(stdtrit(units - 1, (1 - plan.confidence) / 2) / np.sqrt(1 - 1 / units))
    if metric.interval == "deviation":
        # The estimate is biased upward, but is off by no more than the curve that it sums up.
        reach = np.quantile(kept, 1 - 2 * tail)
        return max(estimate - reach, 0), min(estimate + reach, 1)
    low, high = np.quantile(kept, [tail, 1 - tail], method="weibull")
    return min(low, estimate), max(high, estimate)


def difference_errors(
    metric: Metric[Any], parts: Sequence[Inputs], rows: Rows, plan: Plan
) -> tuple[Array, Array]:
    """For each part of joint rows after the first, the standard error of its difference from the
    first in each group; and each group's degrees of freedom.
    """
    cells = distinct_rows(rows)
    errors, df = np.full((len(parts) - 1, len(rows.groups)), np.nan), np.zeros(len(rows.groups))
    wanted = np.flatnonzero(cells.groups.sizes)
    with progress(len(wanted) * plan.resamples, "resamples") as bar:
        for index in wanted.tolist():
            group = cells.group(index)
            sampler = Sampler.of(group)
            models = [metric.reduction.prepare(group.part(*part)) for part in enumerate(parts)]

            def statistic(mass: Array, models: Any = models) -> Array:
                return np.array([metric.value(weigh(mass))[:, 0] for weigh in models])

            values = _gathered(plan.run(sampler.draw, len(group.frame), statistic), bar)
            df[index] = sampler.units - 1
            for at, challenger in enumerate(values[1:]):
                kept = usable(challenger - values[0], sampler.units)
                if kept is not None and np.ptp(kept) > 1e-12 * np.nanmax(np.abs(challenger)):
                    errors[at, index] = kept.std(ddof=1) * np.sqrt(sampler.units / df[index])
    return errors, df
