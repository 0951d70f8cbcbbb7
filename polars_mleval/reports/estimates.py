"""Metrics with their intervals, as headlines, tables and a note on methods."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from polars_mleval.metrics.registry import METRICS
from polars_mleval.render import numbers
from polars_mleval.render.document import Headline, Table

_METHODS = {
    "exact": "exact (Clopper-Pearson)",
    "DeLong": "DeLong's",
    "DeLong, logit scale": "DeLong's, on the logit scale",
    "delta, logit scale": "by the delta method, on the logit scale",
    "delta, log scale": "by the delta method, on the log scale",
    "t": "Student's t",
    "t, log scale": "Student's t, on the log scale",
    "order statistics": "from order statistics",
    "Wald": "Wald's",
}
_METRIC_NAME = re.compile(rf"(?:^|(?<=^no ))({'|'.join(METRICS)})(?=: | is undefined)")


def label_in_sentence(metric: str) -> str:
    """The metric's label as it stands inside a sentence."""
    label = METRICS[metric].label
    is_name = not label[1].islower() or label.startswith(("Brier", "Gini", "Kolm", "Matth"))
    return label if is_name else label[0].lower() + label[1:]


class Estimate(NamedTuple):
    metric: str
    estimate: float | None
    low: float | None = None
    high: float | None = None
    method: str | None = None
    note: str | None = None

    @property
    def label(self) -> str:
        return METRICS[self.metric].label

    def format(self, digits: int = 4) -> numbers.Format:
        return metric_format(self.metric, [self.estimate, self.low, self.high], digits)

    def interval(self, digits: int = 4) -> str:
        return numbers.interval(self.low, self.high, self.format(digits))

    def phrase(self, confidence: float) -> str:
        """The value and its interval, for a sentence."""
        value = self.format(3)(self.estimate)
        return (
            value
            if self.low is None
            else f"{value} ({numbers.level(confidence)} interval {self.interval(3)})"
        )

    def headline(self, confidence: float, label: str | None = None) -> Headline:
        detail = "" if self.low is None else f"{numbers.level(confidence)} CI {self.interval(3)}"
        detail = "undefined" if self.estimate is None else detail
        return Headline(label or self.label, self.format(3)(self.estimate), detail)


def metric_format(metric: str, values: Sequence[float | None], digits: int = 4) -> numbers.Format:
    """Fixed decimals for a rate. In the data's own units, digits that suit the largest value."""
    if METRICS[metric].kind != "values" or metric == "r2":
        return partial(numbers.fixed, decimals=digits)
    return numbers.aligned([max((abs(value) for value in values if value), default=None)], digits)


def from_evaluate(result: pl.DataFrame) -> dict[str, Estimate]:
    return {row[0]: Estimate(*row) for row in result.select(Estimate._fields).rows()}


def from_columns(row: Mapping[str, Any], metrics: Sequence[str]) -> dict[str, Estimate]:
    """From a query that gives no intervals."""
    return {
        name: Estimate(
            name,
            row[name],
            note=None if row[name] is not None else f"no {name}: {METRICS[name].undefined}",
        )
        for name in metrics
    }


def reasons(notes: Sequence[str | None]) -> list[str]:
    """The distinct notes of a result, as a sentence that explains its dashes."""
    distinct = dict.fromkeys(part for note in notes if note for part in note.split("; "))
    worded = (_METRIC_NAME.sub(lambda name: label_in_sentence(name[0]), part) for part in distinct)
    sentences = [part[0].upper() + part[1:] + "." for part in worded]
    return [" ".join(sentences)] if sentences else []


def estimates_table(
    name: str,
    estimates: Sequence[Estimate],
    confidence: float,
    notes: Sequence[str] = (),
    more_rows: Sequence[Sequence[str]] = (),
) -> Table:
    rows = [(one.label, one.format()(one.estimate), one.interval()) for one in estimates]
    labels = ["Metric", "Estimate", f"{numbers.level(confidence)} interval"]
    sharing: dict[str, list[str]] = {}
    for one in estimates:
        if one.note and one.estimate is not None:
            sharing.setdefault(one.note, []).append(label_in_sentence(one.metric))
    explained = [one.note for one in estimates if one.estimate is None]
    explained += [f"for {numbers.series(names, 10)}, {note}" for note, names in sharing.items()]
    return Table(name, labels, [*rows, *more_rows], [*notes, *reasons(explained)])


def interval_methods(estimates: Sequence[Estimate], resamples: int, seed: int) -> list[str]:
    by_method: dict[str, list[str]] = {}
    for one in estimates:
        if one.method is not None and one.low is not None:
            wording = _METHODS.get(one.method, f"{one.method} ({resamples:,} draws, seed {seed})")
            by_method.setdefault(wording, []).append(label_in_sentence(one.metric))
    return [
        f"Intervals for {numbers.series(names, 10)}: {method}."
        for method, names in by_method.items()
    ]
