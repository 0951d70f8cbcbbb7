"""Metrics of one or more models on the same rows, with their intervals and differences."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from polars_mleval.engine.differences import difference
from polars_mleval.engine.estimates import Contrast, Estimate, Measurement, Variation
from polars_mleval.engine.metric import Metric
from polars_mleval.inference import bootstrap
from polars_mleval.inference.influence import Influence, Spread, Units
from polars_mleval.inference.intervals import Student
from polars_mleval.inference.resampling import Plan
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array


@dataclass(eq=False)
class Sample:
    """The rows of each model in one reduction, with what the metrics on it share."""

    models: Sequence[Rows]
    summaries: Sequence[Any]
    units: Callable[[], Units]
    # For a metric and contrast, the `power_sums` of the rows behind cells that only sum them up.
    row_sums: dict[tuple[Metric[Any], Contrast], Array] = field(default_factory=dict)


def influences(
    metric: Metric[Any],
    summaries: Sequence[Any],
    models: Sequence[Rows],
    contrasts: Sequence[Contrast],
) -> Iterator[Influence | None]:
    """The influence on each contrast, for which each model's own is computed once."""
    used = sorted({model for contrast in contrasts for model in contrast[:2] if model is not None})
    own = {model: metric.influence(summaries[model], models[model]) for model in used}
    for contrast in contrasts:
        first = own[contrast.model]
        second = None if contrast.other is None else own[contrast.other]
        yield first if first is None or second is None else first.plus(second, contrast.sign)


def measure(metric: Metric[Any], rows: Rows, plan: Plan) -> Estimate:
    """A metric and its interval on rows that are in memory already."""
    with np.errstate(all="ignore"):
        [rows] = metric.reduction.prepared_units([rows], resampled=plan.method == "bootstrap")
        sample = Sample([rows], [metric.reduction.summarise(rows)], lambda: Units(rows))
        return measure_all([metric], sample, [Contrast(0)], plan)[0].estimates[0]


def measure_all(
    metrics: Sequence[Metric[Any]], sample: Sample, contrasts: Sequence[Contrast], plan: Plan
) -> list[Measurement]:
    """For metrics that share a reduction."""
    uncertain = [metric for metric in metrics if metric.interval is not None]
    spreads = {
        metric: _by_influence(metric, sample, contrasts)
        for metric in uncertain
        if plan.method == "auto" or not getattr(metric.interval, "suits_percentiles", True)
    }
    resampled = [
        metric for metric in uncertain if plan.method == "bootstrap" or spreads[metric] is None
    ]
    if resampled and contrasts:
        for metric, found in zip(
            resampled, _by_bootstrap(resampled, sample, contrasts, plan), strict=True
        ):
            spreads[metric] = _with_variances(spreads.get(metric), found)
    return [
        _measurement(metric, sample, spreads.get(metric) or {}, contrasts, plan)
        for metric in metrics
    ]


def _by_influence(
    metric: Metric[Any], sample: Sample, contrasts: Sequence[Contrast]
) -> dict[Contrast, Variation] | None:
    units, rows = sample.units(), sample.models[0]
    if list(contrasts) == [Contrast(0)] and units.are_rows and not rows.is_weighted:
        spread = metric.plain_spread(sample.summaries[0])
        if spread is not None:
            return {Contrast(0): Variation(spread, "")}
    found = {}
    each = influences(metric, sample.summaries, sample.models, contrasts)
    for contrast, influence in zip(contrasts, each, strict=True):
        if influence is None:
            return None
        spread = units.spread(influence, sample.row_sums.get((metric, contrast)))
        correlation = None if units.are_rows else partial(units.correlation, influence)
        found[contrast] = Variation(spread, units.description, None, correlation)
    return found


def _by_bootstrap(
    metrics: Sequence[Metric[Any]], sample: Sample, contrasts: Sequence[Contrast], plan: Plan
) -> list[dict[Contrast, Variation]]:
    rows, reduction = sample.models[0], metrics[0].reduction
    if "time" in rows.inputs:
        raise MlevalError(
            f"A bootstrap of {metrics[0].name} cannot allow for `time=`. Leave out `method=`, or "
            "pass long blocks of time, such as months, as `cluster=`."
        )

    def prepare(models: Sequence[Rows]) -> Callable[[Array], Array]:
        prepared = [reduction.prepare(model) for model in models]

        def statistics(mass: Array) -> Array:
            summaries = [weigh(mass) for weigh in prepared]
            return np.array([[each.value(own)[:, 0] for own in summaries] for each in metrics])

        return statistics

    results = np.full((len(metrics), len(contrasts), 3, len(rows.groups)), np.nan)
    units = np.zeros(len(rows.groups))
    for group, statistics, units[group] in bootstrap.replicates(sample.models, prepare, plan):
        for values, result in zip(statistics, results, strict=True):
            size = np.fmax.reduce(np.abs(values), axis=None)
            for at, contrast in enumerate(contrasts):
                result[at, :, group] = bootstrap.summary_of(
                    contrast.of(values), units[group], size, plan.confidence
                )
    name = "cluster bootstrap" if "cluster" in rows.inputs else "bootstrap"
    return [
        {
            contrast: Variation(
                Spread.of_plain_rows(variance, units), name, (low, high), None, True
            )
            for contrast, (variance, low, high) in zip(contrasts, result, strict=True)
        }
        for result in results
    ]


def _with_variances(
    by_influence: dict[Contrast, Variation] | None, by_bootstrap: dict[Contrast, Variation]
) -> dict[Contrast, Variation]:
    """A method that percentiles do not suit keeps its own form, with the bootstrap's variance."""
    if by_influence is None:
        return by_bootstrap
    return {
        contrast: found._replace(
            spread=replace(by_influence[contrast].spread, variance=found.spread.variance),
            percentiles=None,
        )
        for contrast, found in by_bootstrap.items()
    }


def _measurement(
    metric: Metric[Any],
    sample: Sample,
    found: Mapping[Contrast, Variation],
    contrasts: Sequence[Contrast],
    plan: Plan,
) -> Measurement:
    estimates = []
    for model, (rows, summary) in enumerate(zip(sample.models, sample.summaries, strict=True)):
        estimate = Estimate(metric, metric.value(summary), rows, summary, plan.confidence)
        own, method = found.get(Contrast(model)), metric.interval_for(summary)
        if own is not None and method is not None:
            estimate = replace(
                estimate,
                spread=own.spread,
                method=method if own.percentiles is None else Student(allows_for_tails=False),
                method_name=own.words if own.is_resampled else method.name + own.words,
                percentiles=own.percentiles,
                correlation=own.correlation or estimate.correlation,
            )
        estimates.append(estimate)
    pairs = [contrast for contrast in contrasts if contrast.other is not None]
    return Measurement(
        estimates, {pair: difference(estimates, pair, found.get(pair)) for pair in pairs}
    )
