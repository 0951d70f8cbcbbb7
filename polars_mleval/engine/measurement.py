"""Metrics of one or more models on the same rows, with their intervals and differences."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from polars_mleval.engine.metric import Metric
from polars_mleval.engine.notes import Note
from polars_mleval.inference import bootstrap
from polars_mleval.inference.influence import Influence, Spread, Units
from polars_mleval.inference.intervals import Bounds, Doubts, IntervalMethod, Student
from polars_mleval.inference.paired import PairedTest, Tested
from polars_mleval.inference.resampling import Plan
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array

_TOO_ALIKE = "the models do not differ enough from row to row, or the rows are too few"


class Contrast(NamedTuple):
    """One model's value, plus `sign` times another's if there is one."""

    model: int
    other: int | None = None
    sign: int = -1


@dataclass(frozen=True, eq=False)
class Estimate:
    """One model's value of a metric in each group."""

    metric: Metric[Any]
    value: Array
    rows: Rows
    summary: Any
    confidence: float
    # These are None if no interval was asked for, or if the metric has none.
    spread: Spread | None = None
    method: IntervalMethod | None = None
    method_name: str = "none"
    percentiles: Bounds | None = None
    # Gives the correlations of pairs of groups.
    correlation: Callable[[Array, Array], Array] = lambda left, _: np.zeros(len(left))

    def bounds(self, confidence: float | Array, groups: Array | None = None) -> Bounds:
        """The interval at any level, for all groups or for these. NaN where there is none."""
        value = self.value if groups is None else self.value[groups]
        if self.spread is None or self.method is None:
            return np.full(len(value), np.nan), np.full(len(value), np.nan)
        spread, method = self.spread, self.method
        if groups is not None:
            spread, method = spread.take(groups), method.take(groups)
        with np.errstate(all="ignore"):
            return self._tidied(value, method.bounds(value, spread, confidence))

    def _tidied(self, value: Array, bounds: Bounds) -> Bounds:
        low = np.maximum(np.minimum(bounds[0], value), self.metric.range[0])
        high = np.minimum(np.maximum(bounds[1], value), self.metric.range[1])
        known = np.isfinite(low) & np.isfinite(high) & (high - low > 1e-13 * np.abs(value))
        return np.where(known, low, np.nan), np.where(known, high, np.nan)

    @cached_property
    def interval(self) -> Bounds:
        if self.percentiles is not None:
            return self._tidied(self.value, self.percentiles)
        return self.bounds(self.confidence)

    @property
    def parameters(self) -> str | None:
        """The values that the estimate depends on besides its columns, as text."""
        average = self.metric.average_of(self.summary)
        parts = [self.metric.settings_text, average and f"average={average}"]
        return ", ".join(filter(None, parts)) or None

    @property
    def value_notes(self) -> list[Note]:
        has_rows = self.rows.groups.sizes > 0
        return [Note("no_rows", ~has_rows), *self.metric.notes(self.summary, self.value, has_rows)]

    @property
    def interval_notes(self) -> list[Note]:
        name, has_interval = self.metric.name, ~np.isnan(self.interval[0])
        lacking = ~np.isnan(self.value) & ~has_interval
        if self.spread is None or self.method is None:
            return [Note("no_interval", lacking, name, self.metric.no_interval)]
        too_large = np.isinf(self.spread.variance)
        return [
            Note("no_interval", lacking & ~too_large, name, self.metric.no_interval),
            Note("too_large", lacking & too_large, "interval"),
            *_doubts(self.method.doubts(self.spread), has_interval, name),
        ]

    @property
    def notes(self) -> list[Note]:
        return [*self.value_notes, *self.interval_notes]


def _doubts(doubts: Doubts, has_interval: Array, name: str) -> list[Note]:
    return [Note("doubtful", has_interval & where, name, why) for why, where in doubts.items()]


@dataclass(frozen=True, eq=False)
class Difference:
    value: Array
    test: Tested
    notes: list[Note]


@dataclass(frozen=True, eq=False)
class Measurement:
    """An estimate for each model, and each contrast of two that was asked for."""

    estimates: Sequence[Estimate]
    differences: Mapping[Contrast, Difference]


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


class _Found(NamedTuple):
    spread: Spread
    # What the method's name ends with, or its whole name for a bootstrap.
    words: str
    percentiles: Bounds | None = None
    correlation: Callable[[Array, Array], Array] | None = None
    is_resampled: bool = False


def _by_influence(
    metric: Metric[Any], sample: Sample, contrasts: Sequence[Contrast]
) -> dict[Contrast, _Found] | None:
    units, rows = sample.units(), sample.models[0]
    if list(contrasts) == [Contrast(0)] and units.are_rows and not rows.is_weighted:
        spread = metric.plain_spread(sample.summaries[0])
        if spread is not None:
            return {Contrast(0): _Found(spread, "")}
    found = {}
    each = influences(metric, sample.summaries, sample.models, contrasts)
    for contrast, influence in zip(contrasts, each, strict=True):
        if influence is None:
            return None
        spread = units.spread(influence, sample.row_sums.get((metric, contrast)))
        correlation = None if units.are_rows else partial(units.correlation, influence)
        found[contrast] = _Found(spread, units.description, None, correlation)
    return found


def _by_bootstrap(
    metrics: Sequence[Metric[Any]], sample: Sample, contrasts: Sequence[Contrast], plan: Plan
) -> list[dict[Contrast, _Found]]:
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
                    _contrasted(values, contrast), units[group], size, plan.confidence
                )
    name = "cluster bootstrap" if "cluster" in rows.inputs else "bootstrap"
    return [
        {
            contrast: _Found(Spread.of_plain_rows(variance, units), name, (low, high), None, True)
            for contrast, (variance, low, high) in zip(contrasts, result, strict=True)
        }
        for result in results
    ]


def _with_variances(
    by_influence: dict[Contrast, _Found] | None, by_bootstrap: dict[Contrast, _Found]
) -> dict[Contrast, _Found]:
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


def _contrasted(values: Sequence[Array] | Array, contrast: Contrast) -> Array:
    own: Array = values[contrast.model]
    return own if contrast.other is None else own + contrast.sign * values[contrast.other]


def _measurement(
    metric: Metric[Any],
    sample: Sample,
    found: Mapping[Contrast, _Found],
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
        estimates, {pair: _difference(estimates, pair, found.get(pair)) for pair in pairs}
    )


def _by_unseen_rows(value: Array, baseline: Estimate, spread: Spread) -> Array:
    """The p-value and the bounds of a difference that is the same on every row seen.

    By the rule of three, at most 3 / n of all rows are otherwise. Each of those may span the
    metric's range or, where it has no end, three of the baseline's standard deviations.
    """
    n, scale = spread.df + 1, baseline.metric.range[1] - baseline.metric.range[0]
    if np.isinf(scale):
        own = np.zeros(len(n)) if baseline.spread is None else baseline.spread.variance
        scale = np.where(own > 0, 3 * np.sqrt(own * n), np.nan)
    reach = -np.log(1 - baseline.confidence) / n * scale
    p_value = np.where(value == 0, np.nan, np.exp(-n * np.abs(value) / scale))
    return np.array([p_value, value - reach, value + reach])


def _difference(estimates: Sequence[Estimate], pair: Contrast, found: _Found | None) -> Difference:
    assert pair.other is not None
    first, second = estimates[pair.model], estimates[pair.other]
    metric, value = first.metric, _contrasted([own.value for own in estimates], pair)
    exists, notes = ~np.isnan(value), [*first.value_notes, *second.value_notes]
    if found is None:
        unknown = np.full(len(value), np.nan)
        notes.append(Note("no_interval", exists, metric.name, metric.no_interval))
        return Difference(value, Tested(unknown, unknown, unknown, "none"), notes)
    # A constant difference picks up the rounding error of the values that it comes from.
    noise = 1e-14 * (np.abs(first.value) + np.abs(second.value)) / np.sqrt(found.spread.rows)
    variance = found.spread.variance
    spread = replace(found.spread, variance=np.where(variance <= noise**2, 0, variance))
    test = PairedTest() if found.is_resampled else metric.paired_test
    p_value, low, high, method = test.test(value, spread, first.confidence)
    if pair.sign < 0:
        is_constant = np.isnan(low) & (spread.variance == 0)
        unseen = _by_unseen_rows(value, second, spread)
        p_value, low, high = np.where(is_constant, unseen, [p_value, low, high])
    widest = metric.range[1] - metric.range[0] if pair.sign < 0 else np.inf
    low, high = np.clip([low, high], -widest, widest)
    name = f"paired {found.words}" if found.is_resampled else np.char.add(method, found.words)
    p_value, low, high = np.where(exists, [p_value, low, high], np.nan)
    notes.append(Note("no_test", exists & np.isnan(p_value), metric.name, _TOO_ALIKE))
    notes += _doubts(test.doubts(spread), ~np.isnan(low), metric.name)
    return Difference(value, Tested(p_value, low, high, name), notes)
