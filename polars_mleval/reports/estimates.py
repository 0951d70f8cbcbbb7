"""Metrics with their intervals, as headlines, tables and a note on methods."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from polars_mleval.engine.metric import Metric
from polars_mleval.metrics.registry import METRICS
from polars_mleval.render import numbers
from polars_mleval.render.document import Headline, Table

IntoMetric = str | Metric[Any]
_MOST_DECIMALS = 8
_METHODS = {
    "exact": "exact (Clopper-Pearson)",
    "score": "score intervals, in the manner of Wilson's",
    "t": "Student's t",
    "t, log scale": "Student's t, on the log scale",
}


def _as_metric(metric: IntoMetric) -> Metric[Any]:
    return METRICS[metric] if isinstance(metric, str) else metric


def label_in_sentence(metric: IntoMetric) -> str:
    """The metric's label with its parameters, as it stands inside a sentence."""
    metric = _as_metric(metric)
    return f"{metric.label} ({metric.settings_text})" if metric.settings_text else metric.label


def metric_format(
    metric: IntoMetric, values: Iterable[float | None], digits: int = 4
) -> numbers.Format:
    """In the data's own units, digits that suit the largest value. For a rate, fixed decimals."""
    sizes = [abs(value) for value in values if value]
    if _as_metric(metric).has_units or max(sizes, default=0) >= 100:
        return numbers.suiting_largest(sizes, digits)
    # A model that is nearly always right, or nearly never, must not read as perfect or as 0.
    while sizes and digits < _MOST_DECIMALS and all(_rounds_off(size, digits) for size in sizes):
        digits += 1
    return partial(numbers.fixed, decimals=digits)


def _rounds_off(size: float, digits: int) -> bool:
    return size != 1 and round(size, digits) in (0, 1)


class Estimate(NamedTuple):
    metric: IntoMetric
    estimate: float | None
    low: float | None = None
    high: float | None = None
    method: str | None = None
    note: str | None = None

    @property
    def label(self) -> str:
        return _as_metric(self.metric).heading

    def format(self, digits: int = 4) -> numbers.Format:
        has_units = _as_metric(self.metric).has_units
        values = [self.estimate, self.low, self.high] if has_units else [self.estimate]
        return metric_format(self.metric, values, digits)

    def value(self, digits: int = 3) -> str:
        return self.format(digits)(self.estimate)

    def interval(self, digits: int = 4) -> str:
        return numbers.interval(self.low, self.high, self.format(digits))

    def phrase(self, confidence: float) -> str:
        """The value and its interval, for a sentence."""
        if self.low is None:
            return self.value()
        return f"{self.value()} ({numbers.level(confidence)} interval {self.interval(3)})"

    def headline(self, confidence: float, label: str | None = None) -> Headline:
        detail = f"{numbers.level(confidence)} CI {self.interval(3)}"
        if self.low is None:
            detail = "undefined" if self.estimate is None else "no interval"
        return Headline(label or self.label, self.value(), detail)


def reasons(notes: Iterable[str | None]) -> list[str]:
    """The distinct notes of a result, as sentences that explain its dashes."""
    sentences = [note[0].upper() + note[1:] + "." for note in dict.fromkeys(notes) if note]
    return [" ".join(sentences)] if sentences else []


def estimates_table(
    name: str,
    estimates: Sequence[Estimate],
    confidence: float,
    notes: Sequence[str] = (),
    last_rows: Sequence[Sequence[str]] = (),
) -> Table:
    rows = [(each.label, each.value(4), each.interval()) for each in estimates]
    labels = ["Metric", "Estimate", f"{numbers.level(confidence)} interval"]
    sharing: dict[str, list[str]] = {}
    for each in estimates:
        if each.note:
            sharing.setdefault(each.note, []).append(label_in_sentence(each.metric))
    explained = [f"for {numbers.series(names, 10)}, {note}" for note, names in sharing.items()]
    return Table(name, labels, [*rows, *last_rows], [*notes, *reasons(explained)])


def interval_methods(estimates: Iterable[Estimate]) -> list[str]:
    by_method: dict[str, list[str]] = {}
    for each in estimates:
        if each.method is not None and each.low is not None:
            by_method.setdefault(each.method, []).append(label_in_sentence(each.metric))
    return [
        f"Intervals for {numbers.series(names, 10)}: {_METHODS.get(method, method)}."
        for method, names in by_method.items()
    ]
