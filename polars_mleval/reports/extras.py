"""The options that add a section to a report on one model, whatever it predicts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from polars_mleval.engine.metric import Metric
from polars_mleval.inputs.columns import Column, IntoColumn, IntoColumns, as_list
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import key_field
from polars_mleval.inputs.keys import SPLITS
from polars_mleval.inputs.source import Frame, Source
from polars_mleval.metrics.registry import IntoMetric, metric_named
from polars_mleval.queries.drift import drift
from polars_mleval.reports.checks.drift import check_drift
from polars_mleval.reports.checks.fairness import check_fairness
from polars_mleval.reports.checks.groups import check_periods, check_segments, unlabelled_periods
from polars_mleval.reports.checks.slices import check_slices
from polars_mleval.reports.findings import Allowance, Evidence, Finding
from polars_mleval.reports.measures import Measures
from polars_mleval.reports.periods import Periods, periods_of
from polars_mleval.reports.scored import Scored


@dataclass(frozen=True, eq=False)
class Extras:
    source: Source
    # The user's `weight`, `count` and `cluster`.
    shared: Mapping[str, IntoColumn | None]
    time: IntoColumn | None = None
    attribute: IntoColumns = None
    slices: IntoColumns = None
    reference: Frame | None = None
    # Known once the rows are read.
    periods: Periods | None = None
    unlabelled: pl.DataFrame | None = None

    def columns(self, metric: Metric[Any] | None) -> dict[str, Column]:
        """The columns to read besides the truth and the predictions, by role."""
        source = self.source
        found = {role: field.column for role, field in source.shared(**self.shared).items()}
        if self.time is not None:
            found["time"] = source.column(self.time, "time")
        for place, given in enumerate(as_list(self.attribute)):
            found[f"attribute {place}"] = key_field(source.column(given, "attribute")).column
        for place, given in enumerate(as_list(self.slices)):
            column = source.column(given, "slices")
            # A slice is named in SQL, by its column's own name.
            found[f"slice {place}"] = replace(column, expr=column.expr.alias(column.name))
        for name, given in (metric.further_columns() if metric else {}).items():
            found[f"further {name}"] = source.column(given, name)
        return found

    @property
    def checks(self) -> int:
        """How many of its checks could raise a false alarm."""
        once = [bool(self.source.keys), bool(as_list(self.attribute)), bool(as_list(self.slices))]
        has_time, has_reference = self.time is not None, self.reference is not None
        return sum(once) + 2 * has_time + has_reference * (1 + has_time)

    def prepared(self, scored: Scored, needed: list[str]) -> tuple["Extras", Scored]:
        """With the periods, and with only those rows scored that have all that is needed."""
        scored.check_groups("attribute", "attribute")
        extras = self
        if "time" in scored:
            periods = periods_of(scored)
            time = pl.col("time").cast(periods.dtype)
            scored = scored.with_columns(time=time, period=periods.start(time))
            extras = replace(self, periods=periods, unlabelled=unlabelled_periods(scored))
        return extras, scored.complete([*needed, "time", *scored.roles("further")])

    def group_roles(self, scored: Scored) -> list[str]:
        """The columns that its checks group the rows by."""
        periods = [] if self.periods is None else ["period"]
        return [*scored.roles("key"), *scored.roles("attribute"), *periods]

    def check_groups(
        self,
        scored: Scored | None,
        measures: Measures,
        others: pl.DataFrame | None,
        allowance: Allowance,
    ) -> list[Evidence]:
        """`scored` is None if the measures cannot be had. `others` is as in `check_segments`."""
        asked = {"segments": bool(self.source.keys), "periods": self.periods is not None}
        if scored is None:
            findings = [Finding("not_run", topic, "needs_rows") for topic in asked if asked[topic]]
            return [Evidence(findings=findings)]
        found = []
        if asked["segments"]:
            found.append(check_segments(scored, measures.segments, others, allowance))
        if self.periods is not None and self.unlabelled is not None:
            found.append(
                check_periods(scored, measures.periods, self.periods, self.unlabelled, allowance)
            )
        return found

    def check_others(
        self,
        scored: Scored,
        searched: Scored,
        measures: Measures,
        fairness: dict[str, Any],
        allowance: Allowance,
    ) -> list[Evidence]:
        """`fairness` holds that query's metrics and predictions. Slices are of `searched`."""
        found = []
        if scored.roles("attribute"):
            found.append(check_fairness(scored, fairness, allowance))
        if scored.roles("slice"):
            found.append(check_slices(searched, measures.slices, allowance))
        if self.reference is not None:
            found.append(self._check_drift(self.reference, allowance))
        return found

    def _check_drift(self, reference: Frame, allowance: Allowance) -> Evidence:
        period = None
        if self.periods is not None and self.time is not None:
            time = self.source.column(self.time, "time").expr
            period = self.periods.start(time), self.periods.label(pl.col("period"))
            # Time moves on in any case. `Source` refuses a reference that is no frame.
            reference = Source(reference).lazy().drop(time.meta.root_names(), strict=False)
        options: dict[str, Any] = {**self.shared, "confidence": allowance.confidence}
        query: Any = partial(drift, self.source.frame, reference, **options)
        found = check_drift(query, period, allowance)
        before = Source(reference).schema
        absent = tuple(
            name for name in before if name not in self.source.schema and before[name] != SPLITS
        )
        if not absent:
            return found
        unknown = Evidence(findings=[Finding("not_run", "drift", "not_in_frame", absent)])
        return Evidence.joined([found, unknown])


def chosen_metric(
    metric: IntoMetric | None, parameters: Mapping[str, Any], task: str
) -> Metric[Any] | None:
    """The user's metric, with the call's parameters. A parameter must have a metric to go to."""
    chosen = metric_named(metric or "mae", **parameters)
    is_unsuitable = chosen.roles.task not in (task, None) or chosen.roles.argument == "interval"
    if metric is not None and is_unsuitable:
        raise MlevalError(
            f"{chosen.name} does not score what a {task} report reads. Use it in `evaluate` or "
            "`comparison_report`."
        )
    for name in parameters.keys() - set(chosen.parameter_names):
        raise MlevalError(
            f"`{name}=` is a parameter of a metric, so also pass a `metric=` that takes it."
        )
    return None if metric is None else chosen
