"""What the engine finds: estimates with their intervals, and differences with their tests."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from polars_mleval.engine.metric import Metric
from polars_mleval.engine.notes import Note
from polars_mleval.inference.influence import Spread
from polars_mleval.inference.intervals import Bounds, Doubts, IntervalMethod
from polars_mleval.inference.paired import Tested
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array


class Contrast(NamedTuple):
    """One model's value, plus `sign` times another's if there is one."""

    model: int
    other: int | None = None
    sign: int = -1

    def of(self, values: Sequence[Array] | Array) -> Array:
        own: Array = values[self.model]
        return own if self.other is None else own + self.sign * values[self.other]


class Variation(NamedTuple):
    """How much a contrast varies, and how that was found."""

    spread: Spread
    # What the method's name ends with, or its whole name for a bootstrap.
    words: str
    percentiles: Bounds | None = None
    correlation: Callable[[Array, Array], Array] | None = None
    is_resampled: bool = False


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
            *doubt_notes(self.method.doubts(self.spread), has_interval, name),
        ]

    @property
    def notes(self) -> list[Note]:
        return [*self.value_notes, *self.interval_notes]


def doubt_notes(doubts: Doubts, has_interval: Array, name: str) -> list[Note]:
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
